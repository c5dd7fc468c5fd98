//! Arrays pass both ways through the buffer protocol, without a copy.

use std::{any::Any, ffi::c_int, slice};

use bytemuck::Pod;
use pyo3::{buffer::PyBuffer, ffi, prelude::*};

use crate::failure::{Failure, Outcome, ensure_memory};

/// A `Vec` that NumPy can use as an array's memory.
#[pyclass(frozen, module = "corefield._native")]
pub struct Bytes {
    address: usize,
    len: usize,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Bytes {
    pub fn new<T: Pod + Send + Sync>(mut values: Vec<T>) -> Self {
        let (address, len) = (values.as_mut_ptr().expose_provenance(), size_of_val(&values[..]));
        Self { address, len, _owner: Box::new(values) }
    }
}

#[pymethods]
impl Bytes {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { address, len, .. } = *this.get();
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the view keeps `this` alive, Rust never looks at the values again, and any bytes
        // make valid ones.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len as _, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// The contents of an unbroken buffer.
pub fn borrow<T: pyo3::buffer::Element>(buffer: &PyBuffer<T>) -> Outcome<&[T]> {
    if !(buffer.is_c_contiguous() || buffer.is_fortran_contiguous()) {
        return Err(Failure::new("BufferError", "the array must be contiguous"));
    }
    // SAFETY: a contiguous buffer has that many items.
    Ok(unsafe { first_items(buffer, buffer.item_count()) })
}

/// The `len` items from the start of `buffer`'s memory.
///
/// As with NumPy's own functions, a program must not write to an array while another thread uses it.
///
/// # Safety
/// The memory must reach that far.
pub unsafe fn first_items<T: pyo3::buffer::Element>(buffer: &PyBuffer<T>, len: usize) -> &[T] {
    // SAFETY: PyO3 has checked the type and the alignment, and the memory stays while it is lent.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(buffer.buf_ptr().cast(), len) } }
}

/// A copy of `bytes` as whole values.
pub fn to_values<T: Pod>(bytes: &[u8]) -> Outcome<Vec<T>> {
    ensure_memory(bytes.len())?;
    Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}
