//! Moving data between DDR, OCM and the cores.

use corefield_epu::{
    Accumulator, Edge, Element, Epu, Flow, Multiplicand, Patches, Run, Tile, Window,
};

use super::{
    store::{Store, element},
    tensors::{ensure_room, in_ddr, in_ocm},
};
use crate::{
    datum::{Arguments, Datum, unknown},
    failure::Outcome,
};

pub fn flow<T: Element>(
    epu: &Epu,
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    let tensor = match name {
        "allocate" => epu.allocate::<T>(arguments.sizes()?)?.anywhere(),
        "load" => epu.load(&in_ddr::<T>(store, arguments)?)?.anywhere(),
        "copy_in" => {
            let source = in_ddr::<T>(store, arguments)?;
            return Ok(epu.copy_in(&source, &in_ocm(store, arguments)?)?.into());
        }
        "pop" => return Ok(store.keep_value(epu.pop::<T>()?)),
        _ => return with_ocm::<T>(epu, store, name, arguments),
    };
    Ok(store.keep(tensor))
}

/// The operations whose first argument is a tensor in OCM.
fn with_ocm<T: Element>(
    epu: &Epu,
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    let ocm = &in_ocm::<T>(store, arguments)?;
    Ok(match name {
        "store" => {
            ensure_room::<T>(ocm.shape())?;
            store.keep(epu.store(ocm)?.anywhere())
        }
        "copy_out" => epu.copy_out(ocm, &in_ddr(store, arguments)?)?.into(),
        "fetch" => store.keep_value(epu.fetch(ocm, tile(arguments)?, tile_flow(arguments)?)?),
        "write" => epu.write(ocm, tile(arguments)?, store.value(arguments)?)?.into(),
        "fetch_run" => {
            store.keep_value(epu.fetch_run(ocm, run(arguments)?, element(arguments)?)?)
        }
        "write_run" => epu.write_run(ocm, run(arguments)?, store.value(arguments)?)?.into(),
        "fetch_tap" => {
            let (window, positions) = (window(arguments)?, run(arguments)?.places());
            let (tap, padding) = (arguments.sizes()?, element(arguments)?);
            store.keep_value(epu.fetch_tap(ocm, &window, positions, tap, padding)?)
        }
        "stage" => epu.stage_run(ocm, run(arguments)?)?.into(),
        "table" => store.keep(epu.table(ocm)?),
        "gather" => {
            let gathered = epu.gather(ocm, store.value(arguments)?)?;
            store.keep_value(gathered)
        }
        "scatter" => epu.scatter(ocm, store.value(arguments)?, store.value(arguments)?)?.into(),
        _ => return Err(unknown(name)),
    })
}

pub fn patch<T: Multiplicand>(
    epu: &Epu,
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    match name {
        "fetch" => {
            let (ocm, window) = (in_ocm::<T>(store, arguments)?, window(arguments)?);
            let (positions, [start, end]) = (run(arguments)?, arguments.sizes()?);
            let padding = element(arguments)?;
            Ok(store.keep(epu.fetch_patches(&ocm, &window, positions, start..end, padding)?))
        }
        "add" => store.change(arguments, |sum, store, arguments| {
            Ok(epu.add_patches::<T>(sum, store.get(arguments)?)?)
        }),
        "mac" => {
            let (mut places, mut sums) = (Vec::new(), Vec::<Accumulator>::new());
            let mut multiply = || {
                let mut given = arguments.tuple()?;
                while !given.is_empty() {
                    let (place, sum) = store.take(&mut given)?;
                    places.push(place);
                    sums.push(sum);
                }
                Ok(epu.mac(&mut sums, store.get::<Patches<T>>(arguments)?)?.into())
            };
            let outcome = multiply();
            places.into_iter().zip(sums).for_each(|(place, sum)| store.put_back(place, sum));
            outcome
        }
        _ => Err(unknown(name)),
    }
}

fn tile(arguments: &mut Arguments) -> Outcome<Tile> {
    let [batch, channel, row, col] = arguments.sizes()?;
    Ok(Tile { batch, channel, row, col })
}

fn tile_flow(arguments: &mut Arguments) -> Outcome<Flow> {
    let border = arguments.flag()?;
    let edges = [
        ("constant", Edge::Constant(arguments.word()?)),
        ("replicate", Edge::Replicate),
        ("mirror", Edge::Mirror),
    ];
    let flow = Flow::new().border(border).edge(arguments.choice(&edges)?);
    let mut stride = || arguments.integer(1, u16::MAX.into()).map(|stride| stride as u16);
    let flow = flow.stride(stride()?, stride()?);
    Ok(flow.offset(arguments.word()?, arguments.word()?))
}

fn run(arguments: &mut Arguments) -> Outcome<Run> {
    let [start, end, rows, pitch, partitions] = arguments.sizes()?;
    Ok(Run::new(start..end).rows(rows, pitch).partitions(partitions))
}

fn window(arguments: &mut Arguments) -> Outcome<Window> {
    let mut parts = arguments.tuple()?;
    let window = Window::new(parts.sizes()?).stride(parts.sizes()?).dilation(parts.sizes()?);
    Ok(window.padding(parts.sizes()?, parts.sizes()?))
}
