//! The plan's buffers on the chip, whatever their element type.

use std::ops::Range;

use corefield_epu::{Ddr, Element, Epu, Ocm, Result, Run, Shape, Tensor, Var};

use crate::{
    format::{Storage, Words},
    view::View,
};

/// A tensor in DDR or in OCM.
#[derive(Clone)]
pub(super) enum Held {
    I8(Tensor<i8>),
    I16(Tensor<i16>),
    I32(Tensor<i32>),
}

/// A tensor in OCM.
#[derive(Clone)]
pub(super) enum OnChip {
    I8(Ocm<i8>),
    I16(Ocm<i16>),
    I32(Ocm<i32>),
}

/// Evaluates `$body` on the tensor inside `$value`, and wraps the result in the same variant of `$to`.
macro_rules! convert {
    ($value:expr, $from:ident => $to:ident, |$inner:pat_param| $body:expr) => {
        match $value {
            $from::I8($inner) => $to::I8($body),
            $from::I16($inner) => $to::I16($body),
            $from::I32($inner) => $to::I32($body),
        }
    };
}

/// Evaluates `$body` on the tensor inside `$value`.
macro_rules! typed {
    ($value:expr, $from:ident, |$inner:ident| $body:expr) => {
        match $value {
            $from::I8($inner) => $body,
            $from::I16($inner) => $body,
            $from::I32($inner) => $body,
        }
    };
}
pub(super) use typed;

fn flat(length: usize) -> Shape {
    [1, 1, 1, length]
}

impl Held {
    /// Puts `words` in DDR. A cycles-only run loads them only if they `steer` addresses.
    pub fn from_words(words: Words, steer: bool) -> Result<Self> {
        Ok(convert!(words, Words => Held, |codes| {
            let ddr = Ddr::from_vec(flat(codes.len()), codes)?;
            if steer { ddr.steering() } else { ddr }.anywhere()
        }))
    }

    pub fn new(epu: &Epu, storage: Storage, length: usize, on_chip: bool) -> Result<Self> {
        fn make<T: Element>(epu: &Epu, length: usize, on_chip: bool) -> Result<Tensor<T>> {
            let shape = flat(length);
            Ok(if on_chip {
                epu.allocate(shape)?.anywhere()
            } else {
                Ddr::zeros(shape)?.anywhere()
            })
        }
        Ok(match storage {
            Storage::I8 => Self::I8(make(epu, length, on_chip)?),
            Storage::I16 => Self::I16(make(epu, length, on_chip)?),
            Storage::I32 | Storage::F32 => Self::I32(make(epu, length, on_chip)?),
        })
    }

    /// Makes a cycles-only run load this tensor in DDR all the same.
    pub fn mark_steering(&self) {
        typed!(self, Held, |tensor| drop(tensor.as_ddr().map(Ddr::steering)));
    }

    pub fn storage(&self) -> Storage {
        match self {
            Self::I8(_) => Storage::I8,
            Self::I16(_) => Storage::I16,
            Self::I32(_) => Storage::I32,
        }
    }

    pub fn len(&self) -> usize {
        typed!(self, Held, |tensor| tensor.len())
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.storage().bytes()
    }

    pub fn on_chip(&self) -> Option<OnChip> {
        Some(convert!(self, Held => OnChip, |tensor| tensor.as_ocm()?))
    }

    pub fn is_on_chip(&self) -> bool {
        self.on_chip().is_some()
    }

    /// A view of this flat buffer, with up to four axes and no negative stride.
    pub fn view(&self, view: &View) -> Result<Self> {
        let (mut shape, mut strides) = ([1; 4], [0; 4]);
        for (place, axis) in (0..4).rev().zip((0..view.dims.len()).rev()) {
            (shape[place], strides[place]) = (view.dims[axis], view.strides[axis].unsigned_abs());
        }
        Ok(convert!(self, Held => Held, |tensor| tensor.strided(view.offset, shape, strides)?))
    }

    /// A region of this buffer, read as `shape`. It is flat if it is unbroken.
    pub fn region(&self, [a, b, c]: [usize; 3], ranges: [&Range<usize>; 3]) -> Result<Self> {
        let [first, second, third] = ranges.map(Range::clone);
        Ok(convert!(self, Held => Held, |tensor| {
            let part = tensor.reshape([1, a, b, c])?.region([0..1, first, second, third])?;
            part.reshape(flat(part.len())).unwrap_or(part)
        }))
    }

    /// This flat buffer in the shape of `model`, for a transfer between the two.
    pub fn shaped_like(&self, model: &Self) -> Result<Self> {
        let shape = typed!(model, Held, |tensor| tensor.shape());
        Ok(convert!(self, Held => Held, |tensor| tensor.reshape(shape)?))
    }

    /// Starts a transfer to `target`, if one of the two is in each memory and their types agree.
    pub fn transfer_to(&self, epu: &Epu, target: &Self) -> Result<bool> {
        fn transfer<T: Element>(epu: &Epu, from: &Tensor<T>, to: &Tensor<T>) -> Result<bool> {
            match (from.as_ddr().zip(to.as_ocm()), from.as_ocm().zip(to.as_ddr())) {
                (Some((from, to)), _) => epu.copy_in(&from, &to).map(|()| true),
                (_, Some((from, to))) => epu.copy_out(&from, &to).map(|()| true),
                _ => Ok(false),
            }
        }
        match (self, target) {
            (Self::I8(from), Self::I8(to)) => transfer(epu, from, to),
            (Self::I16(from), Self::I16(to)) => transfer(epu, from, to),
            (Self::I32(from), Self::I32(to)) => transfer(epu, from, to),
            _ => Ok(false),
        }
    }

    /// Starts to copy this flat buffer from DDR to a new one in OCM.
    pub fn load(&self, epu: &Epu) -> Result<Self> {
        Ok(convert!(self, Held => Held, |tensor| match tensor.as_ddr() {
            Some(ddr) => epu.load(&ddr)?.anywhere(),
            None => tensor.clone(),
        }))
    }

    /// The elements of a result, as the host reads them once the chip has finished.
    pub fn read(&self) -> Result<Words> {
        Ok(convert!(self, Held => Words, |tensor| match tensor.as_ddr() {
            Some(ddr) => ddr.to_vec()?,
            None => tensor.peek()?,
        }))
    }

    /// The elements, read outside simulated time.
    pub fn peek(&self) -> Result<Words> {
        Ok(convert!(self, Held => Words, |tensor| tensor.peek()?))
    }
}

impl OnChip {
    pub fn fetch(&self, epu: &Epu, run: Run) -> Result<Var> {
        typed!(self, OnChip, |ocm| epu.fetch_run(ocm, run, 0).map(Var::widen))
    }

    pub fn write(&self, epu: &Epu, run: Run, value: Var) -> Result<()> {
        typed!(self, OnChip, |ocm| epu.write_run(ocm, run, &value.cast()))
    }
}
