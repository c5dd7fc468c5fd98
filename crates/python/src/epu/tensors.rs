//! Tensors and their views, which take no cycles.

use corefield_epu::{Ddr, Element, Ocm, Tensor};

use super::store::Store;
use crate::{
    bytes::{Bytes, to_values},
    datum::{Arguments, Datum, unknown, with_type},
    failure::{Failure, Outcome, ensure_memory},
};

pub fn view<T: Element + Send + Sync>(
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    if let "ddr" | "zeros" = name {
        let shape = arguments.sizes()?;
        let mut made = if name == "ddr" {
            Ddr::<T>::from_vec(shape, to_values(arguments.bytes()?)?)?
        } else {
            ensure_room::<T>(shape)?;
            Ddr::zeros(shape)?
        };
        if arguments.flag()? {
            made = made.steering();
        }
        return Ok(store.keep(made.anywhere()));
    }
    let tensor: &Tensor<T> = store.get(arguments)?;
    let view = match name {
        "peek" => {
            ensure_room::<T>(tensor.shape())?;
            return Ok(Datum::Given(Bytes::new(tensor.peek()?)));
        }
        "reinterpret" => {
            return with_type!(arguments.text()?, [i8, u8, i16, u16, i32], U => {
                let view = tensor.reinterpret::<U>()?;
                Ok(store.keep(view))
            });
        }
        "region" => {
            let (starts, ends) = (arguments.sizes::<4>()?, arguments.sizes::<4>()?);
            let region = tensor.region(std::array::from_fn(|axis| starts[axis]..ends[axis]))?;
            region.step(arguments.sizes()?)?
        }
        "permute" => tensor.permute(arguments.sizes()?)?,
        "reshape" => tensor.reshape(arguments.sizes()?)?,
        "expand" => tensor.expand(arguments.sizes()?)?,
        "strided" => tensor.strided(arguments.size()?, arguments.sizes()?, arguments.sizes()?)?,
        _ => return Err(unknown(name)),
    };
    Ok(store.keep(view))
}

/// A shape that is too large for a tensor passes, so that the chip refuses it in its own words.
pub fn ensure_room<T>(shape: [usize; 4]) -> Outcome<()> {
    match shape.into_iter().fold(1, usize::saturating_mul) {
        len @ ..=0x7FFF_FFFF => ensure_memory(len * size_of::<T>()),
        _ => Ok(()),
    }
}

pub fn in_ocm<T: Element>(store: &Store, arguments: &mut Arguments) -> Outcome<Ocm<T>> {
    store.get::<Tensor<T>>(arguments)?.as_ocm().ok_or_else(|| {
        Failure::new("TypeError", "this needs a tensor in OCM; bring it from DDR with `epu.load`")
    })
}

pub fn in_ddr<T: Element>(store: &Store, arguments: &mut Arguments) -> Outcome<Ddr<T>> {
    let tensor = store.get::<Tensor<T>>(arguments)?.as_ddr();
    tensor.ok_or_else(|| Failure::new("TypeError", "this needs a tensor in DDR, not one in OCM"))
}
