//! LLVM's intrinsic functions.

use corefield_myriad_ir::{Binary, Operation, Type};

use super::{
    Lowerer,
    arithmetic::binary_kind,
    builder::bits_of,
    shape::{Parts, is_mask, is_native, packed},
};
use crate::llvm::{Call, Operand, Result, Term, Ty};

/// These tell the optimiser something, and do nothing.
const HINTS: [&str; 10] = [
    "lifetime.",
    "assume",
    "experimental.noalias",
    "prefetch",
    "va_end",
    "invariant.",
    "donothing",
    "sideeffect",
    "clear_cache",
    "fake.use",
];
/// These give their first argument.
const IDENTITIES: [&str; 6] = [
    "expect",
    "threadlocal.address",
    "launder.invariant",
    "ssa.copy",
    "annotation",
    "ptr.annotation",
];
/// These call the functions of the same name in `math.h`.
const MATHS: [&str; 24] = [
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2",
    "exp10", "log", "log2", "log10", "pow", "powi", "fma", "ldexp", "lround", "llround", "lrint",
    "llrint",
];
/// So do these, for fp64.
const ROUNDINGS: [&str; 7] = ["floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"];

pub(super) fn is_trap(call: &Call) -> bool {
    matches!(call.callee.term, Term::Global("llvm.trap" | "llvm.debugtrap" | "llvm.ubsantrap"))
}

/// An intrinsic's name without the types at its end, such as `.v4f32` or `.p0.i32`.
fn stem(mut name: &str) -> &str {
    while let Some((start, last)) = name.rsplit_once('.')
        && last.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
    {
        name = start;
    }
    name
}

impl Lowerer<'_, '_> {
    /// Lowers a call of the intrinsic whose name is `llvm.` and then `full_name`.
    pub(super) fn intrinsic(&mut self, full_name: &str, call: &Call) -> Result<Parts> {
        let (name, ty) = (stem(full_name), &call.result);
        let unsupported = || match name {
            "returnaddress" => "`__builtin_return_address` is not supported".to_owned(),
            _ if name.starts_with("eh.sjlj") => {
                "`__builtin_setjmp` and `__builtin_longjmp` are not supported".to_owned()
            }
            _ => format!("LLVM's intrinsic `llvm.{full_name}` is not supported"),
        };
        if HINTS.iter().any(|hint| name.starts_with(hint)) {
            return Ok(self.b.zero(ty));
        }
        if let Some(parts) = self.memory_intrinsic(name, call)? {
            return Ok(parts);
        }
        let operands: Vec<&Operand> = call.arguments.iter().collect();
        let first = *operands.first().ok_or_else(unsupported)?;
        let (scalar, bits) = (first.ty.scalar(), first.ty.scalar().bits());
        if IDENTITIES.iter().any(|identity| name.starts_with(identity)) {
            return self.value(first);
        }
        if let Some(operation) = name.strip_prefix("vector.reduce.") {
            return self.reduce(binary_kind(operation).ok_or_else(unsupported)?, &operands);
        }
        match (name, scalar, operands.as_slice()) {
            ("is.constant", ..) => Ok(self.b.zero(ty)),
            ("ptrmask", _, [pointer, mask]) => self.binary("and", pointer, mask),
            ("fptosi.sat" | "fptoui.sat", ..) if is_native(ty.scalar().bits()) => {
                self.cast(&name[..6], first, ty)
            }
            ("scmp" | "ucmp", ..) => self.each_element(ty, &operands, |this, own| {
                let [above, below] = ["gt", "lt"].map(|relation| {
                    let holds =
                        this.b.test(&format!("{}{relation}", &name[..1]), bits, &own[0], &own[1]);
                    this.b.resize(false, 1, ty.scalar().bits(), &[holds])
                });
                Ok(this.b.arithmetic(Binary::Sub, ty.scalar().bits(), &above, &below))
            }),
            (_, Ty::Int(_), [a, b]) if name.ends_with(".with.overflow") && a.ty.length() == 1 => {
                let own = self.values([*a, *b])?;
                let (result, overflows) = self.b.overflowing(&name[..4], bits, &own[0], &own[1]);
                Ok([result, vec![overflows]].concat())
            }
            (_, Ty::Int(_), _) => self.each_register(&operands, |this, own| {
                this.b.integer_intrinsic(name, bits, own).ok_or_else(unsupported)
            }),
            ("is.fpclass", _, [_, classes]) => self.each_element(ty, &[first], |this, own| {
                Ok(vec![
                    this.b.is_in_classes(own[0][0], classes.integer().unwrap_or(0).cast_unsigned()),
                ])
            }),
            ("frexp" | "modf", &Ty::Float(lane), _) if first.ty.length() == 1 && bits > 16 => {
                let (value, room) = (self.value(first)?[0], self.scratch(8)?);
                let first = self.call_maths(name, lane, &[value, room.base], None)?;
                let (_, second) = ty.member(1).ok_or_else(unsupported)?;
                Ok([first, self.b.load(second, room)].concat())
            }
            (_, &Ty::Float(lane), _)
                if MATHS.contains(&name) || (bits == 64 && ROUNDINGS.contains(&name)) =>
            {
                let function = match name {
                    "powi" => "__powi",
                    "roundeven" => "rint",
                    name => name,
                };
                let integer_bits = matches!(ty.scalar(), Ty::Int(_)).then(|| ty.scalar().bits());
                self.each_element(ty, &operands, |this, own| {
                    this.call_maths(function, lane, &own.concat(), integer_bits)
                })
            }
            _ => self.each_register(&operands, |this, own| {
                Ok(vec![this.b.float_intrinsic(name, &own.concat()).ok_or_else(unsupported)?])
            }),
        }
    }

    /// The intrinsics that copy memory, or that concern the stack.
    fn memory_intrinsic(&mut self, name: &str, call: &Call) -> Result<Option<Parts>> {
        let name = name.trim_end_matches(".inline");
        match (name, call.arguments.as_slice()) {
            ("memcpy" | "memmove" | "memset", [to, from, bytes, is_volatile]) => {
                let is_volatile = is_volatile.integer() != Some(0);
                let (to, bytes) = (self.pointed_at(to, is_volatile)?, self.word(bytes, false)?);
                let [alignment, other] = [0, 1].map(|index| call.attributes[index].alignment);
                if name == "memset" {
                    let byte = self.word(from, false)?;
                    self.fill(to, byte, bytes, alignment)?;
                } else {
                    let from = self.pointed_at(from, is_volatile)?;
                    self.copy(name, [to, from], bytes, alignment.min(other))?;
                }
            }
            ("va_start", [list]) => {
                let start = self.further_arguments.ok_or("this function is not variadic")?;
                let list = self.pointed_at(list, false)?;
                self.b.store(&Ty::POINTER, list, &[start]);
            }
            ("va_copy", [to, from]) => {
                let (ends, bytes) =
                    ([self.pointed_at(to, false)?, self.pointed_at(from, false)?], self.b.word(4));
                self.copy("memcpy", ends, bytes, 4)?;
            }
            ("stackrestore", [saved]) => {
                let saved = self.word(saved, false)?;
                self.b.push(Operation::RestoreStack(saved), &[]);
            }
            ("stacksave", _) => {
                return Ok(Some(vec![self.b.emit(Operation::SaveStack, Type::I32)]));
            }
            ("frameaddress", [depth]) if depth.integer() == Some(0) => {
                return Ok(Some(vec![self.b.frame(self.variables_end as u32)]));
            }
            ("objectsize", [_, wants_least, ..]) => {
                let unknown = if wants_least.integer() == Some(0) { -1 } else { 0 };
                let like = self.b.zero(&call.result);
                return Ok(Some(self.b.integer(call.result.bits(), &like, unknown)));
            }
            // The cores always round to the nearest.
            ("get.rounding" | "flt.rounds", _) => return Ok(Some(vec![self.b.word(1)])),
            _ => return Ok(None),
        }
        Ok(Some(Vec::new()))
    }

    /// Combines a vector's elements from the first to the last. Floats have a starting value.
    fn reduce(&mut self, kind: Binary, operands: &[&Operand]) -> Result<Parts> {
        let (ty, mut own) =
            (&operands[operands.len() - 1].ty, self.values(operands.iter().copied())?);
        let vector = own.pop().unwrap_or_default();
        let is_negative_zero = |start: &Parts| {
            kind == Binary::Add
                && self.b.bits(start[0]) == Some(1 << (bits_of(self.b.ty(start[0]).lane) - 1))
        };
        own.retain(|start| !is_negative_zero(start));
        let is_full = |part: &Type| ty.length() % usize::from(part.lanes) == 0 && !is_mask(ty);
        match packed(ty).filter(is_full) {
            // Integers may be added in any order.
            Some(part)
                if kind == Binary::Add
                    && own.is_empty()
                    && (vector.len() == 1 || !part.lane.is_float()) =>
            {
                let total = vector[1..]
                    .iter()
                    .fold(vector[0], |total, &next| self.b.binary(kind, total, next));
                return Ok(vec![self.b.emit(Operation::Sum(total), Type::scalar(part.lane))]);
            }
            _ => own.extend(self.b.elements(ty, &vector)),
        }
        own[1..]
            .iter()
            .try_fold(own[0].clone(), |total, next| self.combine(kind, ty.scalar(), &total, next))
    }
}
