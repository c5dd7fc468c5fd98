//! Tensors, and the two memories that hold them.

mod ocm;
mod storage;
mod tensor;
mod view;

pub(crate) use ocm::Allocator;
pub(crate) use storage::{Buffer, Contents, Handle, Storage};
pub use tensor::{Anywhere, Ddr, InDdr, InOcm, Ocm, Tensor};
pub use view::{Region, Shape};
pub(crate) use view::{Segment, View};
