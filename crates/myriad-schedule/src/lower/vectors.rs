//! Operations that move lanes. On the LEON each lane has a register, so most of them are free.

use corefield_myriad_ir::{Binary, Conversion, Operation, Type, Value};
use smallvec::smallvec;

use super::{Lowering, Part, Parts};
use crate::{code::Op, target::Kind};

impl Lowering<'_> {
    /// `None` if `operation` works lane by lane.
    pub(super) fn rearrange(&mut self, operation: &Operation, ty: Type) -> Option<Parts> {
        match *operation {
            Operation::Convert(Conversion::Bits, value) => Some(self.reinterpret(value, ty)),
            _ if self.target.is_leon() => self.rename_lanes(operation, ty),
            _ => Some(smallvec![self.move_lanes(operation, ty)?]),
        }
    }

    fn reinterpret(&mut self, value: Value, ty: Type) -> Parts {
        let (parts, (class, count)) = (self.parts_of(value), self.target.layout(ty));
        if (self.class_of(parts[0]), parts.len()) == (class, count) {
            parts
        } else if self.target.is_leon() {
            self.through_stack(&parts, class, count)
        } else {
            (0..count).map(|_| self.emit("move", Kind::Move, ty, &parts)).collect()
        }
    }

    fn rename_lanes(&mut self, operation: &Operation, ty: Type) -> Option<Parts> {
        Some(match *operation {
            Operation::Splat(value) => smallvec![self.part_of(value); ty.lanes.into()],
            Operation::Extract(vector, lane) => smallvec![self.parts_of(vector)[usize::from(lane)]],
            Operation::Insert(vector, lane, value) => {
                let mut parts = self.parts_of(vector);
                parts[usize::from(lane)] = self.part_of(value);
                parts
            }
            Operation::Shuffle(vectors, ref picks) => {
                let both: Vec<_> =
                    vectors.iter().flat_map(|&vector| self.parts_of(vector)).collect();
                picks.iter().map(|&pick| both[usize::from(pick) % both.len()]).collect()
            }
            Operation::Sum(vector) => {
                let add = Operation::Binary(Binary::Add, vector, vector);
                let lanes = self.parts_of(vector).into_iter().map(|lane| smallvec![lane]);
                lanes.reduce(|sum, lane| self.legalise(&add, ty, ty, &[sum, lane]))?
            }
            _ => return None,
        })
    }

    fn move_lanes(&mut self, operation: &Operation, ty: Type) -> Option<Part> {
        Some(match *operation {
            Operation::Splat(value) => {
                let scalar = self.source(self.part_of(value));
                let source = self.extracted.get(&scalar).copied().unwrap_or(scalar);
                self.broadcast(ty, self.part_of(value), source)
            }
            Operation::Extract(vector, _) => {
                let lane = self.emit("extract", Kind::Move, ty, &[self.part_of(vector)]);
                self.extracted.insert(lane, self.source(self.part_of(vector)));
                lane
            }
            Operation::Insert(vector, _, value) => {
                self.emit("insert", Kind::Move, ty, &[self.part_of(vector), self.part_of(value)])
            }
            Operation::Shuffle(vectors, ref picks) => {
                let side = |pick: &u8| usize::from(*pick >= self.type_of(vectors[0]).lanes);
                let read: Parts =
                    picks.iter().map(|pick| self.part_of(vectors[side(pick)])).collect();
                match ty.is_vector() && picks.iter().all(|&pick| pick == picks[0]) {
                    true => self.broadcast(ty, read[0], self.source(read[0])),
                    false => self.emit("shuffle", Kind::Move, ty, &read),
                }
            }
            Operation::Sum(vector) => {
                let (kind, flops) = match ty.lane.is_float() {
                    true => (Kind::Float, u32::from(self.type_of(vector).lanes) - 1),
                    false => (Kind::Integer, 0),
                };
                let op = Op { flops, ..self.op("sum", kind, ty) };
                self.define(op, &[self.part_of(vector)], self.target.layout(ty).0)
            }
            _ => return None,
        })
    }

    /// One number in every lane. It is dropped if only arithmetic uses it, which reads `source`.
    fn broadcast(&mut self, ty: Type, operand: Part, source: Part) -> Part {
        let result = self.emit("splat", Kind::Move, ty, &[operand]);
        self.sources.insert(result, source);
        result
    }
}
