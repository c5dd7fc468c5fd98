//! What a SHAVE cannot do, one element at a time on the LEON: integers of 64 bits, division of
//! integers, exact remainders, and copies whose addresses come from indices.

use corefield_graph::{
    error::{Checked, require},
    graph::Binary,
    reference::{on_integers, positions},
    tensor::DType,
    view::View,
};
use corefield_myriad::{Buffer, Leon, f16};

use super::{
    Ddr,
    dma::{Descriptors, position},
};
use crate::storage::{Access, Storage, Stored};

// The LEON is a 32-bit SPARC. These are the integer cycles of its instructions for each job.
const ADD_64: u32 = 2;
const MULTIPLY_64: u32 = 6;
/// Two divides of 35 cycles.
const DIVIDE_64: u32 = 70;
/// It has no fp16, and shifts the fields into place.
const CONVERT_FP16: u32 = 6;

/// A row of up to this many elements is copied sooner by the LEON itself than by DMA.
const LONGEST_OWN_COPY: usize = 4;
/// The elements after which the LEON lets simulated time catch up.
const STRETCH: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScalarOperation {
    /// The only input, as the output's type.
    Copy,
    Constant(f64),
    Binary(Binary),
    Where,
    /// An index along an axis of that length, counted from its start.
    Position(usize),
}

/// Repeats a loop for each of some indices, which the LEON reads as it goes.
pub(crate) struct Indexing {
    pub indices: Stored,
    pub count: usize,
    /// The length of the axis that they point into.
    pub length: usize,
    /// The elements from one position of that axis to the next.
    pub step: usize,
    /// For each input and then the output, whether the index moves it, or else the index's number.
    pub is_indexed: Vec<bool>,
}

/// Each element of the output, in order, from one element of each input. An input may be the
/// output itself, which makes the loop a fold.
pub(crate) struct ScalarLoop {
    pub operation: ScalarOperation,
    pub inputs: Vec<Access>,
    pub output: Access,
    /// The output's type, to which integers wrap.
    pub dtype: DType,
    pub indexing: Option<Indexing>,
}

#[derive(Clone, Copy)]
enum Number {
    Real(f64),
    Integer(i64),
}

impl Number {
    fn real(self, leon: &mut Leon) -> f64 {
        match self {
            Self::Real(number) => number,
            // The two words are converted apart, and added.
            Self::Integer(number) => {
                let upper = leon.mul((number >> 32) as f64, 4_294_967_296.0);
                leon.add(upper, (number as u32).into())
            }
        }
    }

    /// A real number is rounded toward zero.
    fn integer(self, leon: &mut Leon) -> i64 {
        match self {
            Self::Integer(number) => number,
            Self::Real(number) => {
                leon.integer_ops(MULTIPLY_64);
                number as i64
            }
        }
    }

    fn is_zero(self) -> bool {
        matches!(self, Self::Real(0.0) | Self::Integer(0))
    }
}

fn load(leon: &mut Leon, storage: Storage, buffer: Buffer<u8>, at: usize) -> Number {
    match storage {
        Storage::F16 => {
            let half: f16 = leon.load(buffer.cast(), at);
            leon.integer_ops(CONVERT_FP16);
            Number::Real(half.into())
        }
        Storage::F32 => {
            let single = leon.load(buffer.cast(), at);
            Number::Real(leon.widen(single))
        }
        Storage::I32 => Number::Integer(leon.load::<i32>(buffer.cast(), at).into()),
        Storage::I64 => Number::Integer(leon.load(buffer.cast(), at)),
    }
}

/// `a % b`, exactly: the divisor is doubled until it is too large, and then taken off as it halves.
fn remainder(leon: &mut Leon, a: f64, b: f64) -> f64 {
    let (mut rest, size) = (leon.abs(a), leon.abs(b));
    if !(rest.is_finite() && size > 0.0) {
        return f64::NAN;
    }
    let mut multiple = size;
    while multiple <= rest {
        multiple = leon.add(multiple, multiple);
        leon.loop_back();
    }
    while multiple > size {
        multiple = leon.mul(multiple, 0.5);
        rest = if multiple <= rest { leon.sub(rest, multiple) } else { rest };
        leon.loop_back();
    }
    rest.copysign(a)
}

fn binary(leon: &mut Leon, operator: Binary, a: Number, b: Number) -> Checked<Number> {
    if let Number::Integer(a) = a {
        let b = b.integer(leon);
        require!(operator != Binary::Div || b != 0, "it divides an integer by zero");
        leon.integer_ops(match operator {
            Binary::Mul => MULTIPLY_64,
            Binary::Div => DIVIDE_64,
            _ => ADD_64,
        });
        return Ok(Number::Integer(on_integers(operator)?(a, b)));
    }
    let (a, b) = (a.real(leon), b.real(leon));
    Ok(Number::Real(match operator {
        Binary::Add => leon.add(a, b),
        Binary::Mul => leon.mul(a, b),
        Binary::Max => leon.max(a, b),
        Binary::Min => -leon.max(-a, -b),
        Binary::Rem => remainder(leon, a, b),
        _ => return Err(format!("the LEON has no loop for {operator:?} on real numbers")),
    }))
}

impl ScalarLoop {
    pub async fn run(&self, leon: &mut Leon, ddr: &Ddr) -> Checked<()> {
        let accesses = || self.inputs.iter().chain([&self.output]);
        let mut views: Vec<View> = accesses().map(|access| access.view.clone()).collect();
        View::simplify_together(&mut views);
        let Some(Indexing { indices, count, length, step, is_indexed }) = &self.indexing else {
            return self.pass(leon, ddr, &views).await;
        };
        let is_copy = self.operation == ScalarOperation::Copy
            && self.inputs[0].stored.storage == self.output.stored.storage;
        for number in 0..*count {
            let index = load(leon, indices.storage, indices.locate(ddr), number).integer(leon);
            let index = positions(&[index], *length)?[0];
            leon.integer_ops(MULTIPLY_64);
            for ((view, access), &is_indexed) in views.iter_mut().zip(accesses()).zip(is_indexed) {
                view.offset = access.view.offset + step * if is_indexed { index } else { number };
            }
            if is_copy && views[0].len() > LONGEST_OWN_COPY {
                let (mut copy, to) = (Descriptors::default(), self.output.stored);
                let from = (self.inputs[0].stored.locate(ddr), views[0].clone());
                copy.add(to.storage.bytes(), from, (to.locate(ddr), views[1].clone()));
                copy.run(leon).await;
            } else {
                self.pass(leon, ddr, &views).await?;
            }
            if (number + 1).is_multiple_of(STRETCH / views[0].len().min(STRETCH)) {
                leon.pause(1).await;
            }
            leon.loop_back();
        }
        Ok(())
    }

    /// One pass over `views`, which are the inputs' and then the output's.
    async fn pass(&self, leon: &mut Leon, ddr: &Ddr, views: &[View]) -> Checked<()> {
        let (Stored { storage, .. }, output) = (self.output.stored, self.output.stored.locate(ddr));
        for index in 0..views[0].len() {
            let mut x = [Number::Integer(0); 3];
            for ((x, Access { stored, .. }), view) in x.iter_mut().zip(&self.inputs).zip(views) {
                *x = load(leon, stored.storage, stored.locate(ddr), position(view, index));
            }
            let result = match self.operation {
                ScalarOperation::Copy => x[0],
                ScalarOperation::Constant(number) => Number::Real(number),
                ScalarOperation::Binary(operator) => binary(leon, operator, x[0], x[1])?,
                ScalarOperation::Where => {
                    leon.integer_ops(ADD_64);
                    if x[0].is_zero() { x[2] } else { x[1] }
                }
                ScalarOperation::Position(length) => {
                    leon.integer_ops(2 * ADD_64);
                    Number::Integer(positions(&[x[0].integer(leon)], length)?[0] as i64)
                }
            };
            let at = position(&views[self.inputs.len()], index);
            self.store(leon, storage, output, at, result);
            leon.loop_back();
            if (index + 1).is_multiple_of(STRETCH) {
                leon.pause(1).await;
            }
        }
        Ok(())
    }

    fn store(&self, leon: &mut Leon, storage: Storage, to: Buffer<u8>, at: usize, number: Number) {
        if storage.is_float() {
            let real = number.real(leon);
            let single = leon.narrow(real);
            if storage == Storage::F32 {
                return leon.store(to.cast(), at, single);
            }
            leon.integer_ops(CONVERT_FP16);
            return leon.store(to.cast(), at, f16::from_f32(single));
        }
        let integer = match self.dtype {
            DType::Bool if self.operation == ScalarOperation::Copy => (!number.is_zero()).into(),
            dtype => dtype.wrap(number.integer(leon)),
        };
        match storage {
            Storage::I32 => leon.store(to.cast(), at, integer as i32),
            _ => leon.store(to.cast(), at, integer),
        }
    }
}
