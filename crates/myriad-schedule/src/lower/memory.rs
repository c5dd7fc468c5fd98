//! Loads, stores and their addresses.
//!
//! In an innermost loop, an address that gains the same in each turn gets a pointer of its own,
//! which is set up on the way into the loop. A SHAVE steps that pointer as part of an access, and
//! the LEON with an addition.

use corefield_myriad_ir::{Access, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::{Lowering, Part, Parts, is_immediate};
use crate::{
    code::{Class, Effect, Location, Op},
    linear::{Atom, Step, Term, Terms},
    target::Kind,
};

/// More pointers than this would push a loop's other values out of their registers.
const MAX_POINTERS: usize = 12;

/// A pointer that steps through a loop.
struct Pointer {
    terms: Terms,
    step: Step,
    register: Part,
    /// The register of its step, if that is not a constant.
    stride: Option<Part>,
    /// Whether an access through it runs in every turn.
    is_always_used: bool,
}

#[derive(Default)]
pub(super) struct Addresses {
    /// The number of each sum of terms, for [`Location::base`].
    bases: FxHashMap<Terms, u32>,
    /// The first register of this block that holds each base, and the constant that it includes.
    in_block: FxHashMap<u32, (Part, i32)>,
    /// What each sum of this block adds. The LEON's accesses can add two registers themselves.
    pub additions: FxHashMap<Part, [Part; 2]>,
    /// The results of loads, which come extended to 32 bits.
    pub loaded: FxHashSet<Part>,
    /// By loop.
    pointers: FxHashMap<usize, Vec<Pointer>>,
}

impl Addresses {
    pub fn begin_block(&mut self) {
        (self.in_block, self.additions) = Default::default();
    }
}

impl Lowering<'_> {
    pub(super) fn load(&mut self, access: Access, ty: Type) -> Parts {
        let (operands, location) = self.address(access);
        let results = self.new_value(ty);
        let bytes = ty.bytes() / results.len() as u32;
        for (at, &result) in results.iter().enumerate() {
            let effect = Effect::Load(piece(location, at, bytes));
            let op = Op { effect, ty: Some(ty), ..self.target.load("load", bytes, self.line) };
            self.push(op, &operands, &[result]);
        }
        self.addresses.loaded.extend(results.iter().copied().filter(|_| bytes < 4));
        results
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        let (mut operands, location) = self.address(access);
        let (parts, ty) = (self.parts_of(value), self.type_of(value));
        let bytes = ty.bytes() / parts.len() as u32;
        for (at, &part) in parts.iter().enumerate() {
            let effect = Effect::Store(piece(location, at, bytes));
            let op = Op { effect, ty: Some(ty), ..self.target.store("store", bytes, self.line) };
            operands.push(part);
            self.push(op, &operands, &[]);
            operands.pop();
        }
    }

    /// The registers that an access reads for its address, and what is known of that address.
    fn address(&mut self, access: Access) -> (Parts, Location) {
        let sum = self.sums.seen_from(access.base, self.block);
        let next = self.addresses.bases.len() as u32;
        let base = *self.addresses.bases.entry(sum.terms.clone()).or_insert(next);
        let step =
            self.loops.of_block[self.block].and_then(|around| self.sums.step(&sum.terms, around));
        let offset = sum.constant.wrapping_add(access.offset);
        let location = Location {
            object: access.object,
            base,
            offset,
            step: step.as_ref().and_then(Step::known),
            is_volatile: access.is_volatile,
        };
        let stepping = step.and_then(|step| self.stepping_pointer(&sum.terms, step));
        let (mut operands, included) = match (stepping, &sum.terms[..]) {
            (Some(operands), _) => (operands, 0),
            (_, [term]) if term.atom == Atom::Frame && term.is_plain() => (Parts::new(), 0),
            (_, [term]) if term.is_plain() && !matches!(term.atom, Atom::Value(_)) => {
                (smallvec![Part::HighBits(term.atom)], offset)
            }
            _ => {
                let own = (self.part_of(access.base), sum.constant);
                let first = *self.addresses.in_block.entry(base).or_insert(own);
                let is_near = is_immediate(offset.wrapping_sub(first.1));
                let (part, included) = if is_near { first } else { own };
                let halves = self.addresses.additions.get(&part).filter(|_| offset == included);
                (halves.map_or(smallvec![part], |&halves| halves.into()), included)
            }
        };
        let rest = offset.wrapping_sub(included);
        if !is_immediate(rest) {
            // Accesses that lie close together share the register of their far offset.
            operands.push(Part::number(rest & !0xfff));
        }
        (operands, location)
    }

    /// The registers of the pointer that stands for `terms` in the block's loop, if it may have one.
    fn stepping_pointer(&mut self, terms: &Terms, step: Step) -> Option<Parts> {
        let number = self.loops.of_block[self.block]?;
        let this = &self.loops.all[number];
        // The LEON would only add a second increment beside that of the program's own pointer.
        let is_own = self.target.is_leon() && matches!(&terms[..], [term] if term.is_plain());
        if !this.is_innermost || step.known() == Some(0) || is_own {
            return None;
        }
        let known = self.addresses.pointers.get(&number).map_or(&[][..], Vec::as_slice);
        let at = known.iter().position(|pointer| pointer.terms == *terms);
        let at = match (at, known.len()) {
            (Some(at), _) => at,
            (None, MAX_POINTERS..) => return None,
            (None, count) => {
                let register = self.new_part(Class::SCALAR);
                let stride = step.known().is_none().then(|| self.new_part(Class::SCALAR));
                let new =
                    Pointer { terms: terms.clone(), step, register, stride, is_always_used: false };
                self.addresses.pointers.entry(number).or_default().push(new);
                count
            }
        };
        let pointer = &mut self.addresses.pointers.get_mut(&number)?[at];
        pointer.is_always_used |= self.home.is_some();
        let stride = pointer.stride.filter(|_| !self.target.is_leon());
        Some([pointer.register].into_iter().chain(stride).collect())
    }

    /// Makes each stepping pointer a parameter of its loop, with its first value and its next.
    pub(super) fn add_stepping_pointers(&mut self) {
        let loops = self.loops;
        for (number, this) in loops.all.iter().enumerate() {
            for pointer in self.addresses.pointers.remove(&number).unwrap_or_default() {
                for part in [pointer.register].into_iter().chain(pointer.stride) {
                    let register = self.register(part);
                    self.code.blocks[this.header].parameters.push(register);
                }
                for &(source, edge) in &loops.predecessors[this.header] {
                    self.line = self.function.blocks[this.latches[0]].line;
                    let values = match source < this.header {
                        true => self.first_values(&pointer, number, (source, edge)),
                        false => self.next_values(&pointer, number, source),
                    };
                    for (part, value) in
                        [pointer.register].into_iter().chain(pointer.stride).zip(values)
                    {
                        let pair = (self.register(part), self.register(value));
                        self.code.blocks[source].edges[edge].arguments.push(pair);
                    }
                }
            }
        }
    }

    /// Computes a pointer and its stride on an edge into its loop.
    fn first_values(&mut self, pointer: &Pointer, number: usize, edge: (usize, usize)) -> Parts {
        self.home = None;
        let terms = pointer.terms.iter().filter_map(|term| self.first_term(term, number, edge));
        let terms: Parts = terms.collect();
        let first = terms.into_iter().reduce(|sum, term| self.integer("add", &[sum, term]));
        let mut values: Parts = smallvec![first.unwrap_or(Part::number(0))];
        if pointer.stride.is_some() {
            let factors = pointer.step.factors.iter().take(2);
            let factors: Parts = factors.map(|&atom| self.first_part(atom, number, edge)).collect();
            values.push(self.emit("stride", Kind::IntegerMultiply, Type::I32, &factors));
        }
        self.code.blocks[edge.0].edges[edge.1].ops.append(&mut self.ops);
        values
    }

    /// A term's value in the loop's first turn, or `None` if that is a constant.
    fn first_term(&mut self, term: &Term, number: usize, edge: (usize, usize)) -> Option<Part> {
        let mut part = self.first_part(term.atom, number, edge);
        match (part, term.times) {
            (Part::Bits(0, ..), _) | (Part::Bits(..), None) => return None,
            (_, Some(times)) => {
                let factors = [part, self.part_of(times)];
                part = self.emit("mul", Kind::IntegerMultiply, Type::I32, &factors);
            }
            (_, None) => (),
        }
        Some(match term.scale {
            1 => part,
            scale if scale.count_ones() == 1 => self.integer("shift", &[part]),
            scale => {
                self.emit("mul", Kind::IntegerMultiply, Type::I32, &[part, Part::number(scale)])
            }
        })
    }

    /// What `atom` is on an edge into a loop.
    pub(super) fn first_part(&self, atom: Atom, number: usize, edge: (usize, usize)) -> Part {
        let arguments = &self.function.blocks[edge.0].terminator.edges()[edge.1].arguments;
        match (atom, self.sums.header_parameter(atom, number)) {
            (_, Some(parameter)) => self.part_of(arguments[parameter]),
            (Atom::Value(value), None) => self.part_of(value),
            _ => Part::Address(atom, 0),
        }
    }

    /// Steps a pointer at the end of a turn, unless an access has done so.
    fn next_values(&mut self, pointer: &Pointer, number: usize, latch: usize) -> Parts {
        self.home = Some(number);
        let mut next = pointer.register;
        if self.target.is_leon() || !pointer.is_always_used {
            let step = pointer.stride.unwrap_or(Part::number(pointer.step.constant));
            next = self.integer("add", &[next, step]);
            let ops = &mut self.code.blocks[latch].ops;
            let branch = ops.pop_if(|op| matches!(op.effect, Effect::Branch));
            ops.extend(self.ops.drain(..).chain(branch));
        }
        [next].into_iter().chain(pointer.stride).collect()
    }
}

/// The location of one of the pieces in which a wide value is loaded or stored.
fn piece(whole: Location, at: usize, bytes: u32) -> Location {
    Location { offset: whole.offset.wrapping_add(at as i32 * bytes as i32), ..whole }
}
