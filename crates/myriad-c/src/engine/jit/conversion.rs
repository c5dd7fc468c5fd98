//! Changes of type, and moves between lanes.

use corefield_myriad_ir::{self as ir, Lane};
use cranelift_codegen::ir::{
    ConstantData, InstBuilder, Type, Value,
    types::{F32, F64, I8X16, I32},
};

use super::{
    emitter::{Emitter, host_type, lane_type, vector_of},
    half::Half,
};

impl Emitter<'_> {
    /// The low bytes of a value, as a host's type. Any further bytes of that hold anything.
    pub fn low_part(&mut self, value: Value, to: Type) -> Value {
        match (self.host(value).is_vector(), to.is_vector()) {
            (true, false) => {
                let vector = self.cast(vector_of(to), value);
                self.b.ins().extractlane(vector, 0)
            }
            (false, true) => {
                let word = if self.host(value).bytes() < 4 {
                    self.b.ins().uextend(I32, value)
                } else {
                    value
                };
                let kind = vector_of(self.host(word));
                let vector = self.b.ins().scalar_to_vector(kind, word);
                self.cast(to, vector)
            }
            _ => self.cast(to, value),
        }
    }

    /// The same bytes, as another of the program's types.
    pub fn reinterpret(&mut self, value: Value, to: ir::Type) -> Value {
        self.low_part(value, host_type(to))
    }

    /// Picks lanes of `size` bytes from two whole host vectors, joined. It has the first's type.
    pub fn shuffle(
        &mut self,
        sources: [Value; 2],
        size: u32,
        lanes: impl IntoIterator<Item = u32>,
    ) -> Value {
        let bytes = lanes.into_iter().flat_map(|lane| lane * size..(lane + 1) * size);
        let mut choices: Vec<_> = bytes.map(|byte| byte as u8).collect();
        choices.extend(choices.len() as u8..16);
        let choices = self.b.func.dfg.immediates.push(ConstantData::from(choices));
        let [a, b] = sources.map(|source| self.cast(I8X16, source));
        let shuffled = self.b.ins().shuffle(a, b, choices);
        self.cast(self.host(sources[0]), shuffled)
    }

    /// Makes integer lanes wider or narrower.
    pub fn resize(&mut self, mut value: Value, to: Type, is_signed: bool) -> Value {
        let from = self.host(value).lane_type();
        if !self.host(value).is_vector() {
            return match (to.bits().cmp(&from.bits()), is_signed) {
                (std::cmp::Ordering::Equal, _) => value,
                (std::cmp::Ordering::Less, _) => self.b.ins().ireduce(to, value),
                (_, true) => self.b.ins().sextend(to, value),
                (_, false) => self.b.ins().uextend(to, value),
            };
        }
        if to.bits() < from.bits() {
            let lanes = (0..16 / from.bytes()).map(|lane| lane * from.bytes() / to.bytes());
            value = self.shuffle([value; 2], to.bytes(), lanes);
            return self.cast(vector_of(to), value);
        }
        while self.host(value).lane_type() != to {
            value = if is_signed {
                self.b.ins().swiden_low(value)
            } else {
                self.b.ins().uwiden_low(value)
            };
        }
        value
    }

    /// Converts each lane. `None` if that is left to the interpreter's arithmetic.
    pub fn convert(
        &mut self,
        value: Value,
        from: Lane,
        to: ir::Type,
        is_signed: bool,
    ) -> Option<Value> {
        if from == Lane::F16 || to.lane == Lane::F16 {
            return self.convert_half(value, from, to, is_signed);
        }
        let (host, lane) = (host_type(to), lane_type(to.lane));
        Some(match (from.is_float(), to.lane.is_float()) {
            (false, false) => self.resize(value, lane, is_signed),
            (false, true) => {
                let wide =
                    if from == Lane::I64 { value } else { self.resize(value, I32, is_signed) };
                match is_signed || from.bytes() < 4 {
                    true => self.b.ins().fcvt_from_sint(host, wide),
                    false => self.b.ins().fcvt_from_uint(host, wide),
                }
            }
            (true, false) if lane.bits() >= 32 && is_signed => {
                self.b.ins().fcvt_to_sint_sat(host, value)
            }
            (true, false) if lane.bits() >= 32 => self.b.ins().fcvt_to_uint_sat(host, value),
            (true, false) => {
                let words = if to.is_vector() { vector_of(I32) } else { I32 };
                let whole = self.b.ins().fcvt_to_sint_sat(words, value);
                let most = (1 << (lane.bits() - u32::from(is_signed))) - 1;
                let [least, most] =
                    [if is_signed { !most } else { 0 }, most].map(|it| self.uniform(words, it));
                let raised = self.b.ins().smax(whole, least);
                let clamped = self.b.ins().smin(raised, most);
                self.resize(clamped, lane, is_signed)
            }
            (true, true) if from == to.lane => value,
            (true, true) if to.lane == Lane::F64 => self.b.ins().fpromote(F64, value),
            (true, true) => self.b.ins().fdemote(F32, value),
        })
    }

    /// A conversion to or from fp16 goes through fp32, which holds exactly all that fp16 can.
    fn convert_half(
        &mut self,
        value: Value,
        from: Lane,
        to: ir::Type,
        is_signed: bool,
    ) -> Option<Value> {
        if from == Lane::F64 {
            return None;
        }
        if to.lanes > 4 {
            let four = ir::Type { lanes: 4, ..to };
            let upper = self.shuffle([value; 2], from.bytes(), 4..8);
            let [low, high] =
                [value, upper].map(|part| self.convert_half(part, from, four, is_signed));
            let second = 16 / to.lane.bytes();
            return Some(self.shuffle(
                [low?, high?],
                to.lane.bytes(),
                (0..4).chain(second..second + 4),
            ));
        }
        let singles = ir::Type { lane: Lane::F32, ..to };
        let wide = match from {
            Lane::F16 => self.half(Half::Widen, &[value], singles)?,
            _ => self.convert(value, from, singles, is_signed)?,
        };
        match to.lane {
            Lane::F16 => self.half(Half::Narrow, &[wide], to),
            _ => self.convert(wide, Lane::F32, to, is_signed),
        }
    }
}
