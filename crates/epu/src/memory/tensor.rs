//! Typed four-dimensional tensors, and views of them.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, Range},
    rc::Rc,
};

use super::{Contents, Handle, Region, Shape, View, storage::Buffer};
use crate::{Element, Error, ErrorKind, Result, error::Line};

/// The most elements in a tensor. Random access numbers them with an `i32`.
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// Marks a tensor that is in DDR.
pub enum InDdr {}
/// Marks a tensor that is in OCM.
pub enum InOcm {}
/// Marks a tensor that may be in either memory.
pub enum Anywhere {}

/// A tensor in DDR, the host's memory.
pub type Ddr<T> = Tensor<T, InDdr>;
/// A tensor in on-chip memory.
pub type Ocm<T> = Tensor<T, InOcm>;

/// A view of elements along four axes: batch, channel, row and column.
///
/// Clones and views share their elements, and cost no cycles. A `&Ddr<T>` or an `&Ocm<T>` may be
/// passed wherever a `&Tensor<T>` is wanted.
#[repr(transparent)]
pub struct Tensor<T, Place = Anywhere> {
    pub(crate) handle: Handle,
    marker: PhantomData<(T, Place)>,
}

#[track_caller]
pub(super) fn checked_len(shape: Shape) -> Result<usize> {
    let bound = shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size.max(1)));
    match bound {
        Some(..=MAX_ELEMENTS) => Ok(shape.iter().product()),
        _ => Err(Error::argument(format!("{shape:?} is over {MAX_ELEMENTS} elements"))),
    }
}

impl<T: Element, Place> Tensor<T, Place> {
    pub(crate) fn from_handle(handle: Handle) -> Self {
        Self { handle, marker: PhantomData }
    }

    fn with_view(&self, view: View) -> Self {
        Self::from_handle(Handle { view, ..self.handle.clone() })
    }

    /// The size along each axis.
    pub fn shape(&self) -> Shape {
        self.handle.view.shape
    }

    /// How many elements apart in memory neighbours along each axis are.
    pub fn strides(&self) -> [usize; 4] {
        self.handle.view.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.handle.view.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A region of interest.
    #[track_caller]
    pub fn region(&self, region: Region) -> Result<Self> {
        let mut view = self.handle.view;
        let outside = |axis: usize| {
            region[axis].start > region[axis].end || region[axis].end > view.shape[axis]
        };
        if (0..4).any(outside) {
            return Err(Error::argument(format!("{region:?} is not within {:?}", view.shape)));
        }
        view.shape = region.each_ref().map(|range| range.len());
        if view.len() > 0 {
            view.offset = view.offset_of(region.map(|range| range.start));
        }
        Ok(self.with_view(view))
    }

    /// A range along one axis, and all of the others.
    #[track_caller]
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let mut region = self.shape().map(|size| 0..size);
        let Some(along) = region.get_mut(axis) else {
            return Err(Error::argument(format!("there is no axis {axis}: they are 0 to 3")));
        };
        *along = range;
        self.region(region)
    }

    /// Every `steps[axis]`-th element along each axis.
    #[track_caller]
    pub fn step(&self, steps: [usize; 4]) -> Result<Self> {
        if steps.contains(&0) {
            return Err(Error::argument(format!("steps must be at least 1, not {steps:?}")));
        }
        let mut view = self.handle.view;
        for (axis, step) in steps.into_iter().enumerate() {
            view.strides[axis] *= step.min(view.shape[axis]);
            view.shape[axis] = view.shape[axis].div_ceil(step);
        }
        Ok(self.with_view(view))
    }

    /// The axes in another order: axis `i` of the result is axis `axes[i]` of this.
    #[track_caller]
    pub fn permute(&self, axes: [usize; 4]) -> Result<Self> {
        if !(0..4).all(|axis| axes.contains(&axis)) {
            return Err(Error::argument(format!("{axes:?} is not an order of 0, 1, 2 and 3")));
        }
        Ok(self.with_view(self.handle.view.permuted(axes)))
    }

    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(&self, shape: Shape) -> Result<Self> {
        let old = self.shape();
        if checked_len(shape)? != self.len() {
            return Err(Error::argument(format!("{old:?} and {shape:?} differ in size")));
        }
        match self.handle.view.reshaped(shape) {
            Some(view) => Ok(self.with_view(view)),
            None => Err(Error::argument(format!(
                "this view of {old:?} is not evenly spaced enough to become {shape:?}; copy it first"
            ))),
        }
    }

    /// Repeats each axis of size 1 to reach `shape`, as NumPy's broadcasting does.
    #[track_caller]
    pub fn expand(&self, shape: Shape) -> Result<Self> {
        checked_len(shape)?;
        let mut view = self.handle.view;
        for axis in (0..4).filter(|&axis| self.shape()[axis] != shape[axis]) {
            if view.shape[axis] != 1 {
                let problem = format!("{:?} cannot be repeated to make {shape:?}", self.shape());
                return Err(Error::argument(problem));
            }
            (view.shape[axis], view.strides[axis]) = (shape[axis], 0);
        }
        Ok(self.with_view(view))
    }

    /// Any view of this tensor's elements, which must be unbroken and in row-major order: element
    /// `i` of the result is the one at `offset` plus the sum of `i[axis] * strides[axis]`.
    #[track_caller]
    pub fn strided(&self, offset: usize, shape: Shape, strides: [usize; 4]) -> Result<Self> {
        let own = self.handle.view.merged();
        if !self.is_empty() && (own.shape[3] != self.len() || own.strides[3] != 1) {
            return Err(Error::argument("only an unbroken tensor can be given new strides"));
        }
        if checked_len(shape)? == 0 {
            return Ok(self.with_view(View { offset: own.offset, ..View::dense(shape) }));
        }
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
        if (0..4).map(reach).fold(offset, usize::saturating_add) >= self.len() {
            return Err(Error::argument(format!(
                "{shape:?} from {offset} by {strides:?} goes past the {} elements",
                self.len()
            )));
        }
        let strides = strides.map(|stride| stride.min(self.len()));
        Ok(self.with_view(View { offset: own.offset + offset, shape, strides }))
    }

    /// The same bits as another type of the same size, such as a [`Fixed`](crate::Fixed).
    #[track_caller]
    pub fn reinterpret<U: Element>(&self) -> Result<Tensor<U, Place>> {
        if size_of::<T>() != size_of::<U>() {
            return Err(Error::argument("only types of one size can be reinterpreted"));
        }
        Ok(Tensor::from_handle(Handle { kind: U::KIND, ..self.handle.clone() }))
    }

    /// Whether both are the same view of the same memory.
    pub fn is_same_view(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.handle.storage, &other.handle.storage)
            && self.handle.view == other.handle.view
    }

    /// The elements, in row-major order, seen from outside the chip: for debugging and checking.
    /// It takes no cycles, and shows the result of every transfer issued so far.
    #[track_caller]
    pub fn peek(&self) -> Result<Vec<T>> {
        if self.handle.storage.contents.get() == Contents::LeftOut {
            let problem = "this tensor has no values: it was written by a cycles-only run";
            return Err(Error::at(Line::caller(), ErrorKind::DataLeftOut, problem));
        }
        let mut elements = Vec::with_capacity(self.len());
        let bytes = self.handle.bytes();
        let data: &[T] = bytemuck::cast_slice(&bytes);
        self.handle.view.merged().segments(0..self.len(), |segment| {
            let data = &data[segment.offset..];
            match segment.stride {
                1 => elements.extend_from_slice(&data[..segment.len]),
                stride => elements.extend((0..segment.len).map(|index| data[index * stride])),
            }
        });
        Ok(elements)
    }

    /// This tensor, with its place left to be asked at run time.
    pub fn anywhere(&self) -> Tensor<T> {
        self.retyped()
    }

    /// For bindings that track types at run time. Under any type but its own, the result serves
    /// only to make views.
    #[doc(hidden)]
    pub fn retyped<U: Element>(&self) -> Tensor<U> {
        Tensor::from_handle(self.handle.clone())
    }
}

impl<T: Element> Tensor<T> {
    /// This tensor, if it is in OCM.
    pub fn as_ocm(&self) -> Option<Ocm<T>> {
        self.handle.storage.placement.is_some().then(|| Ocm::from_handle(self.handle.clone()))
    }

    /// This tensor, if it is in DDR.
    pub fn as_ddr(&self) -> Option<Ddr<T>> {
        self.handle.storage.placement.is_none().then(|| Ddr::from_handle(self.handle.clone()))
    }
}

impl Ocm<i32> {
    /// This row of words as the narrower elements that are packed in them, the low bits first.
    #[track_caller]
    pub fn unpacked<T: Element>(&self) -> Result<Ocm<T>> {
        let (own, count) = (self.handle.view, 4 / size_of::<T>());
        if own.shape[..3] != [1; 3] || own.strides[3] != 1 {
            return Err(Error::argument("only one unbroken row of words can be seen as its parts"));
        }
        let shape = [1, 1, 1, count * self.len()];
        let view = View { offset: count * own.offset, ..View::dense(shape) };
        Ok(Ocm::from_handle(Handle { view, kind: T::KIND, ..self.handle.clone() }))
    }
}

impl<T: Element> Ddr<T> {
    /// Takes over `data`, which is in row-major order.
    #[track_caller]
    pub fn from_vec(shape: Shape, data: Vec<T>) -> Result<Self> {
        let len = checked_len(shape)?;
        if len != data.len() {
            return Err(Error::argument(format!(
                "{shape:?} takes {len} elements, not {}",
                data.len()
            )));
        }
        Ok(Self::from_handle(Handle::new(
            Buffer::from_vec(data),
            View::dense(shape),
            T::KIND,
            None,
        )))
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(shape: Shape) -> Result<Self> {
        let buffer = Buffer::zeros(T::KIND, checked_len(shape)?);
        Ok(Self::from_handle(Handle::new(buffer, View::dense(shape), T::KIND, None)))
    }

    /// Marks the tensor as one that steers addresses or loops, so that a
    /// [cycles-only](crate::Epu::set_cycles_only) run still loads its data.
    pub fn steering(self) -> Self {
        self.handle.storage.steering.set(true);
        self
    }

    /// The elements, in row-major order. Call [`finish`](crate::Epu::finish) first: on the chip,
    /// a transfer to this tensor may still be under way.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.handle.check_host_read(Line::caller());
        self.peek()
    }

    /// As [`to_vec`](Self::to_vec), without a copy if this is the only view and takes in all.
    #[track_caller]
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        self.handle.check_host_read(Line::caller());
        let in_order = self.handle.is_whole() && self.handle.view == View::dense(self.shape());
        match Rc::get_mut(&mut self.handle.storage) {
            Some(storage) if in_order && storage.contents.get() == Contents::Known => {
                Ok(Rc::unwrap_or_clone(storage.buffer.replace(Buffer::One(Vec::new()).into()))
                    .into_vec())
            }
            _ => self.peek(),
        }
    }
}

impl<T: Element> Ocm<T> {
    /// The start of this one-row buffer, shaped like `model` and with its axes in the same order
    /// in memory, so that a transfer between the two moves long stretches. Axes that `model`
    /// [repeats](Self::expand) take no room.
    #[track_caller]
    pub fn shaped_like(&self, model: &Tensor<T>) -> Result<Self> {
        let model = model.handle.view;
        let mut view = View { offset: self.handle.view.offset, ..model };
        let mut len = 1;
        for axis in model.memory_order().into_iter().rev().filter(|&axis| model.strides[axis] > 0) {
            view.strides[axis] = len;
            len *= model.shape[axis];
        }
        if len > self.shape()[3] || self.strides()[3] != 1 || self.is_empty() {
            let problem = format!("{:?} is not a row of at least {len} elements", self.shape());
            return Err(Error::argument(problem));
        }
        Ok(self.with_view(view))
    }
}

impl<T, Place> Clone for Tensor<T, Place> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), marker: PhantomData }
    }
}

impl<T, Place> fmt::Debug for Tensor<T, Place> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.handle.storage.placement.is_some() { "Ocm" } else { "Ddr" };
        write!(f, "{place}<{}>{:?}", std::any::type_name::<T>(), self.handle.view.shape)
    }
}

macro_rules! deref_to_anywhere {
    ($($place:ty),*) => {$(
        impl<T> Deref for Tensor<T, $place> {
            type Target = Tensor<T>;

            fn deref(&self) -> &Tensor<T> {
                // SAFETY: both types are transparent wrappers of `Handle`.
                unsafe { &*std::ptr::from_ref(self).cast::<Tensor<T>>() }
            }
        }
    )*};
}

deref_to_anywhere!(InDdr, InOcm);
