//! Buffers, streams and DMA descriptors. Only the width of an element matters to them.

use bytemuck::Pod;
use corefield_myriad::{Buffer, Myriad, Region, Sink, Source, Transfer};

use crate::{
    bytes::{Bytes, to_values},
    datum::{Arguments, Datum, Owner, unknown, with_type},
    failure::{Failure, Outcome, ensure_memory},
};

/// The next argument: an allocation, and the first byte and the bytes of a part of it.
pub fn buffer<T: Pod>(arguments: &mut Arguments) -> Outcome<Buffer<T>> {
    part(arguments).map(Buffer::cast)
}

fn part(arguments: &mut Arguments) -> Outcome<Buffer<u8>> {
    let mut parts = arguments.tuple()?;
    let (whole, start, len) = (*parts.held::<Buffer<u8>>()?, parts.size()?, parts.size()?);
    if start + len > whole.len() {
        return Err(Failure::new("IndexError", "the slice is outside its buffer"));
    }
    Ok(whole.slice(start..start + len))
}

pub fn host<T: Pod + Send + Sync>(
    chip: &mut Myriad,
    owner: Owner,
    operation: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    Ok(match operation {
        "ddr" => {
            let len = arguments.size()?;
            // No DDR is larger, so the chip refuses more in its own words.
            ensure_memory((len * size_of::<T>()).min(u32::MAX as usize))?;
            owner.handle(chip.ddr::<T>(len)?.cast::<u8>())
        }
        "cmx" => owner.handle(chip.cmx::<T>(arguments.size()?, arguments.size()?)?.cast::<u8>()),
        "read" => {
            let buffer = buffer::<T>(arguments)?;
            ensure_memory(buffer.len() * size_of::<T>())?;
            Datum::Given(Bytes::new(chip.read(buffer)))
        }
        "write" => {
            let (buffer, data) = (part(arguments)?, arguments.bytes()?);
            if data.len() > buffer.len() {
                return Err(Failure::input("the data is longer than the buffer"));
            }
            chip.write(buffer, data).into()
        }
        "source" => owner.handle(chip.source(&to_values::<T>(arguments.bytes()?)?)),
        "sink" => owner.handle(chip.sink::<T>()),
        "drain" => Datum::Given(Bytes::new(chip.drain(*arguments.held::<Sink<T>>()?))),
        _ => return Err(unknown(operation)),
    })
}

/// Links the descriptors in `arguments`, each an element type and two ends.
pub fn transfer(arguments: &mut Arguments) -> Outcome<Transfer> {
    let mut transfer: Option<Transfer> = None;
    while !arguments.is_empty() {
        let descriptor = &mut arguments.tuple()?;
        transfer = Some(with_type!(descriptor.text()?, [u8, u16, u32, u64], T => {
            let (from, to) = (region::<T>(descriptor)?, region::<T>(descriptor)?);
            Ok(match transfer {
                Some(earlier) => earlier.then::<T>(from, to),
                None => Transfer::new::<T>(from, to),
            })
        })?);
    }
    transfer.ok_or_else(|| Failure::input("a transfer needs at least one descriptor"))
}

fn region<T: Pod>(descriptor: &mut Arguments) -> Outcome<Region<T>> {
    let end = &mut descriptor.tuple()?;
    Ok(match end.text()? {
        "buffer" => buffer::<T>(end)?.into(),
        "rows" => buffer::<T>(end)?.rows(end.size()?, end.size()?, end.size()?, end.size()?),
        "source" => (*end.held::<Source<T>>()?).into(),
        "sink" => (*end.held::<Sink<T>>()?).into(),
        other => return Err(unknown(other)),
    })
}
