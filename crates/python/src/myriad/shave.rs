//! A SHAVE's own operations.
//!
//! Every register is kept as its 16 bytes, and Python knows its type and its lanes. Where the number
//! of lanes does not change the time, an operation is done on all that fit, and so compiled once.

use corefield_myriad::{FloatLane, IntegerLane, Lane, Mask, Reg, Shave, U8x16, f16};

use super::{memory::buffer, task::padded};
use crate::{
    bytes::Bytes,
    datum::{Arguments, Datum, Owner, unknown, with_type},
    failure::Outcome,
};

/// The most operations that one call may account for, since each takes host time.
const MAX_INTEGER_OPS: i64 = 1 << 24;

/// Calls `$function::<T, N>` for the one of the listed shapes that `$shape` is.
macro_rules! for_shape {
    ($shape:expr, [$($type:ident: $($lanes:literal)*),*], $function:ident $arguments:tt) => {
        match $shape {
            $($((stringify!($type), $lanes) => $function::<$type, $lanes> $arguments,)*)*
            (element, lanes) => Err(unknown(&format!("{lanes} lanes of {element}"))),
        }
    };
}

pub fn operate(
    shave: &mut Shave,
    [chip, run]: [Owner; 2],
    name: &str,
    shape @ (element, lanes): (&str, usize),
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    let width = if element.ends_with("32") { 4 } else { 1 + usize::from(element.ends_with("16")) };
    let (full, one_or_full) = ((element, 16 / width), if lanes == 1 { 1 } else { 16 / width });
    let result = match name {
        "alloc" => {
            return with_type!(element, [u8, u16, u32, u64], T => {
                Ok(chip.handle(shave.alloc::<T>(arguments.size()?).cast::<u8>()))
            });
        }
        "free_bytes" => return Ok(Datum::count(shave.free_bytes())),
        "loop_back" => return Ok(shave.loop_back().into()),
        "integer_ops" => {
            return Ok(shave.integer_ops(arguments.integer(0, MAX_INTEGER_OPS)? as u32).into());
        }
        "read" => {
            let bytes = shave.read(register::<u8, 16>(arguments)?);
            return Ok(Datum::Given(Bytes::new(bytes.to_vec())));
        }
        "less" => {
            return for_shape!(
                full,
                [f32: 4, i32: 4, u32: 4, f16: 8, i16: 8, u16: 8, i8: 16, u8: 16],
                less(shave, run, arguments)
            );
        }
        "constant" => padded(arguments)?.into(),
        "shuffle" => {
            let (a, b) = (register::<u8, 16>(arguments)?, register(arguments)?);
            shave.shuffle(a, b, padded(arguments)?.map(|pick| usize::from(pick % 32)))
        }
        "convert" => convert(shave, shape, arguments)?,
        "min" | "max" | "select" | "broadcast" => for_shape!(
            full,
            [f32: 4, i32: 4, u32: 4, f16: 8, i16: 8, u16: 8, i8: 16, u8: 16],
            rearrange(shave, name, arguments)
        )?,
        "and" | "or" | "xor" | "shl" | "shr" => for_shape!(
            (element, one_or_full),
            [i32: 1 4, u32: 1 4, i16: 1 8, u16: 1 8, i8: 1 16, u8: 1 16],
            bitwise(shave, name, arguments)
        )?,
        "div" | "sqrt" => {
            for_shape!(shape, [f32: 1 2 4, f16: 1 2 4 8], divide(shave, name, arguments))?
        }
        _ => for_shape!(
            shape,
            [
                f32: 1 2 4, i32: 1 2 4, u32: 1 2 4, f16: 1 2 4 8, i16: 1 2 4 8, u16: 1 2 4 8,
                i8: 1 2 4 8 16, u8: 1 2 4 8 16
            ],
            arithmetic(shave, name, arguments)
        )?,
    };
    Ok(run.handle(result))
}

fn register<T: Lane, const N: usize>(arguments: &mut Arguments) -> Outcome<Reg<T, N>> {
    Ok(arguments.held::<U8x16>()?.retyped())
}

#[inline(never)]
fn arithmetic<T: Lane, const N: usize>(
    shave: &mut Shave,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<U8x16> {
    if name == "load" {
        return Ok(shave.load::<T, N>(buffer(arguments)?, arguments.size()?).retyped());
    }
    let a = register::<T, N>(arguments)?;
    let result = match name {
        "store" => {
            shave.store(buffer(arguments)?, arguments.size()?, a);
            a
        }
        "sum" => shave.sum(a).retyped(),
        "add" => shave.add(a, register(arguments)?),
        "sub" => shave.sub(a, register(arguments)?),
        "mul" => shave.mul(a, register(arguments)?),
        "add_product" => shave.add_product(a, register(arguments)?, register(arguments)?),
        "sub_product" => shave.sub_product(a, register(arguments)?, register(arguments)?),
        _ => return Err(unknown(name)),
    };
    Ok(result.retyped())
}

fn divide<T: FloatLane, const N: usize>(
    shave: &mut Shave,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<U8x16> {
    let a = register::<T, N>(arguments)?;
    Ok(if name == "div" { shave.div(a, register(arguments)?) } else { shave.sqrt(a) }.retyped())
}

fn bitwise<T: IntegerLane, const N: usize>(
    shave: &mut Shave,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<U8x16> {
    let a = register::<T, N>(arguments)?;
    let result = match name {
        "and" => shave.and(a, register(arguments)?),
        "or" => shave.or(a, register(arguments)?),
        "xor" => shave.xor(a, register(arguments)?),
        "shl" => shave.shl(a, arguments.size()? as u32),
        _ => shave.shr(a, arguments.size()? as u32),
    };
    Ok(result.retyped())
}

fn less<T: Lane, const N: usize>(
    shave: &mut Shave,
    run: Owner,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    Ok(run.handle(shave.less(register::<T, N>(arguments)?, register(arguments)?)))
}

fn rearrange<T: Lane, const N: usize>(
    shave: &mut Shave,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<U8x16> {
    let a = register::<T, N>(arguments)?;
    let result = match name {
        "broadcast" => a.broadcast(arguments.integer(0, N as i64 - 1)? as usize),
        "min" => shave.min(a, register(arguments)?),
        "max" => shave.max(a, register(arguments)?),
        _ => {
            let b = register(arguments)?;
            shave.select(*arguments.held::<Mask<N>>()?, a, b)
        }
    };
    Ok(result.retyped())
}

fn convert(
    shave: &mut Shave,
    (from, lanes): (&str, usize),
    arguments: &mut Arguments,
) -> Outcome<U8x16> {
    let (a, to) = (register::<u8, 16>(arguments)?, arguments.text()?);
    macro_rules! among {
        ($lanes:literal, $types:tt) => {
            with_type!(from, $types, T => with_type!(to, $types, U => {
                Ok(shave.convert::<U, T, $lanes>(a.retyped()).retyped())
            }))
        };
    }
    match lanes {
        ..=4 => among!(4, [f32, i32, u32, f16, i16, u16, i8, u8]),
        5..=8 => among!(8, [f16, i16, u16, i8, u8]),
        _ => among!(16, [i8, u8]),
    }
}
