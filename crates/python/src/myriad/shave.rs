//! A SHAVE's own operations.
//!
//! Every register is kept as its 16 bytes, and Python knows its type and its lanes. Where the length
//! of a vector does not change the time, an operation is done on all the lanes that fit.

use std::{any::Any, array::from_fn};

use corefield_myriad::{self as myriad, Lane, Mask, Reg, U8x16, f16};
use pyo3::{buffer::PyBuffer, prelude::*};

use super::{
    Buffer, Owned,
    processor::padded,
    task::{Run, TaskId},
    with_width,
};
use crate::{
    arguments::{ElementType, Size, does_not_apply, downcast, python_enum, with_type},
    bytes::Bytes,
    failure::Outcome,
};

/// The type and the number of a register's lanes.
type Form = (ElementType, usize);

/// Evaluates `$body` with `$T` and `$N` standing for `$form`, which must be of the named set.
macro_rules! with_form {
    (any $($rest:tt)*) => {
        with_form!([
            f32: 1 2 4, i32: 1 2 4, u32: 1 2 4, f16: 1 2 4 8, i16: 1 2 4 8, u16: 1 2 4 8,
            i8: 1 2 4 8 16, u8: 1 2 4 8 16
        ] $($rest)*)
    };
    (float $($rest:tt)*) => { with_form!([f32: 1 2 4, f16: 1 2 4 8] $($rest)*) };
    (integer $form:expr, $($rest:tt)*) => {
        with_form!([i32: 1 4, u32: 1 4, i16: 1 8, u16: 1 8, i8: 1 16, u8: 1 16]
            scalar_or_filled($form), $($rest)*)
    };
    (scalar_or_full $form:expr, $($rest:tt)*) => {
        with_form!([f32: 1 4, i32: 1 4, u32: 1 4, f16: 1 8, i16: 1 8, u16: 1 8, i8: 1 16, u8: 1 16]
            scalar_or_filled($form), $($rest)*)
    };
    ([$($type:ident: $($lanes:literal)*),*] $form:expr, $T:ident, $N:ident => $body:expr) => {
        match $form {
            $($((ElementType::$type, $lanes) => {
                type $T = $type;
                const $N: usize = $lanes;
                $body
            })*)*
            (element, lanes) => Err(does_not_apply(format!("{lanes} lanes of {element:?}")))?,
        }
    };
}

/// `shave.$method` on `$registers`, as lanes of `$form`, and then on any other `$argument`.
macro_rules! issue {
    ($set:ident $form:ident, $shave:ident.$method:ident($($register:ident),* $(; $argument:expr)?)) => {
        with_form!($set $form, T, N => {
            $shave.$method::<T, N>($($register.retyped()),* $(, $argument)?).retyped()
        })
    };
}

/// A vector becomes one of all the lanes that a register holds.
fn scalar_or_filled(form: Form) -> Form {
    match form {
        (_, 1) => form,
        (ElementType::i8 | ElementType::u8, _) => (form.0, 16),
        (ElementType::i16 | ElementType::u16 | ElementType::f16, _) => (form.0, 8),
        _ => (form.0, 4),
    }
}

python_enum! {
    /// An operation on each pair of lanes of two registers.
    LaneOperator: Add, Sub, Mul, Div, And, Or, Xor, Min, Max
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Register(Owned<U8x16>);

/// A [`Mask`] of one lane, or of as many as fill a register of the compared type.
#[pyclass(frozen, module = "corefield._native")]
pub struct LaneMask(Owned<Box<dyn Any + Send + Sync>>);

#[pyclass(frozen, module = "corefield._native")]
pub struct Shave(TaskId);

#[pymethods]
impl Shave {
    #[new]
    fn new(task: Py<PyAny>) -> Self {
        Self(TaskId::of(&task))
    }

    fn alloc(&self, len: Size, width: ElementType) -> PyResult<Buffer> {
        self.0.on_shave(|shave, run| {
            Ok(with_width!(width, T => Buffer::new(run.chip, shave.alloc::<T>(len.0))))
        })
    }

    fn free_bytes(&self) -> PyResult<usize> {
        self.0.on_shave(|shave, _| Ok(shave.free_bytes()))
    }

    fn constant(&self, lanes: PyBuffer<u8>) -> PyResult<Register> {
        self.compute([], |_, [], _| Ok(padded(&lanes)?.into()))
    }

    fn load(&self, form: Form, buffer: &Buffer, index: Size) -> PyResult<Register> {
        self.compute([], |shave, [], run| {
            Ok(with_form!(any form, T, N => {
                shave.load::<T, N>(buffer.typed(run.chip)?, index.0).retyped()
            }))
        })
    }

    fn store(&self, form: Form, buffer: &Buffer, index: Size, a: &Register) -> PyResult<()> {
        self.0.on_shave(|shave, run| {
            Ok(with_form!(any form, T, N => {
                shave.store::<T, N>(buffer.typed(run.chip)?, index.0, a.typed(run)?)
            }))
        })
    }

    fn read(&self, a: &Register) -> PyResult<Bytes> {
        self.0.on_shave(|shave, run| Ok(Bytes::new(shave.read::<u8, 16>(a.typed(run)?).to_vec())))
    }

    fn apply(
        &self,
        operator: LaneOperator,
        form: Form,
        a: &Register,
        b: &Register,
    ) -> PyResult<Register> {
        self.compute([a, b], |shave, [a, b], _| {
            Ok(match operator {
                LaneOperator::Add => issue!(any form, shave.add(a, b)),
                LaneOperator::Sub => issue!(any form, shave.sub(a, b)),
                LaneOperator::Mul => issue!(any form, shave.mul(a, b)),
                LaneOperator::Div => issue!(float form, shave.div(a, b)),
                LaneOperator::And => issue!(integer form, shave.and(a, b)),
                LaneOperator::Or => issue!(integer form, shave.or(a, b)),
                LaneOperator::Xor => issue!(integer form, shave.xor(a, b)),
                LaneOperator::Min => issue!(scalar_or_full form, shave.min(a, b)),
                LaneOperator::Max => issue!(scalar_or_full form, shave.max(a, b)),
            })
        })
    }

    fn add_product(&self, form: Form, operands: [PyRef<Register>; 3]) -> PyResult<Register> {
        self.compute(operands.each_ref().map(|operand| &**operand), |shave, [sum, a, b], _| {
            Ok(issue!(any form, shave.add_product(sum, a, b)))
        })
    }

    fn sub_product(&self, form: Form, operands: [PyRef<Register>; 3]) -> PyResult<Register> {
        self.compute(operands.each_ref().map(|operand| &**operand), |shave, [sum, a, b], _| {
            Ok(issue!(any form, shave.sub_product(sum, a, b)))
        })
    }

    fn sqrt(&self, form: Form, a: &Register) -> PyResult<Register> {
        self.compute([a], |shave, [a], _| Ok(issue!(float form, shave.sqrt(a))))
    }

    fn sum(&self, form: Form, a: &Register) -> PyResult<Register> {
        self.compute([a], |shave, [a], _| Ok(issue!(any form, shave.sum(a))))
    }

    fn shl(&self, form: Form, a: &Register, bits: Size) -> PyResult<Register> {
        self.compute([a], |shave, [a], _| Ok(issue!(integer form, shave.shl(a; bits.0 as u32))))
    }

    fn shr(&self, form: Form, a: &Register, bits: Size) -> PyResult<Register> {
        self.compute([a], |shave, [a], _| Ok(issue!(integer form, shave.shr(a; bits.0 as u32))))
    }

    fn less(&self, form: Form, a: &Register, b: &Register) -> PyResult<LaneMask> {
        self.0.on_shave(|shave, run| {
            with_form!(scalar_or_full form, T, N => {
                let mask = shave.less::<T, N>(a.typed(run)?, b.typed(run)?);
                Ok(LaneMask(Owned(run.id, Box::new(mask))))
            })
        })
    }

    fn select(
        &self,
        form: Form,
        mask: &LaneMask,
        a: &Register,
        b: &Register,
    ) -> PyResult<Register> {
        self.compute([a, b], |shave, [a, b], run| {
            with_form!(scalar_or_full form, T, N => {
                let mask: Mask<N> = *downcast(&**mask.0.get(run.id)?)?;
                Ok(shave.select::<T, N>(mask, a.retyped(), b.retyped()).retyped())
            })
        })
    }

    /// `form` is that of the result.
    fn broadcast(&self, form: Form, a: &Register, lane: Size) -> PyResult<Register> {
        self.compute([a], |_, [a], _| {
            with_form!(scalar_or_full form, T, N => {
                const ALL: usize = 16 / size_of::<T>();
                Ok(a.retyped::<T, ALL>().broadcast::<N>(lane.0 % ALL).retyped())
            })
        })
    }

    /// `form` is that of the result. `picks` number all the lanes that fit in `a`, and then in `b`.
    fn shuffle(
        &self,
        form: Form,
        a: &Register,
        b: &Register,
        picks: Vec<u8>,
    ) -> PyResult<Register> {
        self.compute([a, b], |shave, [a, b], _| {
            with_form!(scalar_or_full form, T, N => {
                const ALL: usize = 16 / size_of::<T>();
                let picks = from_fn(|lane| picks.get(lane).map_or(0, |&at| at as usize % (2 * ALL)));
                Ok(shave.shuffle::<T, ALL, N>(a.retyped(), b.retyped(), picks).retyped())
            })
        })
    }

    fn convert(&self, form: Form, a: &Register, to: ElementType) -> PyResult<Register> {
        self.compute([a], |shave, [a], _| {
            macro_rules! among {
                ($lanes:literal, $types:tt) => {
                    with_type!(form.0, $types, T => with_type!(to, $types, U => {
                        Ok(shave.convert::<U, T, $lanes>(a.retyped()).retyped())
                    }))
                };
            }
            match form.1 {
                ..=1 => among!(1, [f32, i32, u32, f16, i16, u16, i8, u8]),
                2..=4 => among!(4, [f32, i32, u32, f16, i16, u16, i8, u8]),
                5..=8 => among!(8, [f16, i16, u16, i8, u8]),
                _ => among!(16, [i8, u8]),
            }
        })
    }
}

impl Shave {
    /// Runs an operation that makes one register from `operands`.
    fn compute<const K: usize>(
        &self,
        operands: [&Register; K],
        operation: impl FnOnce(&mut myriad::Shave, [U8x16; K], &Run) -> Outcome<U8x16>,
    ) -> PyResult<Register> {
        self.0.on_shave(|shave, run| {
            operands.iter().try_for_each(|operand| operand.0.get(run.id).map(drop))?;
            Ok(Register(Owned(run.id, operation(shave, operands.map(|operand| operand.0.1), run)?)))
        })
    }
}

impl Register {
    fn typed<T: Lane, const N: usize>(&self, run: &Run) -> Outcome<Reg<T, N>> {
        Ok(self.0.get(run.id)?.retyped())
    }
}
