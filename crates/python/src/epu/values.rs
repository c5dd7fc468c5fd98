//! Operations in the cores.

use std::rc::Rc;

use corefield_epu::{
    Accumulator, Element, Epu, Integer, LocalArray, Mask, Rounding, Side, Table, Var,
    kernels::{Reduction, reduce_cores},
};

use super::store::{Store, Value, element, with_operand};
use crate::{
    datum::{Arguments, Datum, unknown},
    failure::Outcome,
};

const SIDES: [(&str, Side); 4] =
    [("north", Side::North), ("south", Side::South), ("west", Side::West), ("east", Side::East)];
const ROUNDINGS: [(&str, Rounding); 3] =
    [("floor", Rounding::Floor), ("half-up", Rounding::HalfUp), ("half-even", Rounding::HalfEven)];
const REDUCTIONS: [(&str, Reduction); 3] =
    [("sum", Reduction::Sum), ("max", Reduction::Max), ("min", Reduction::Min)];

/// The operations that depend on the element type.
pub fn typed<T: Integer>(
    epu: &Epu,
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    let value: Var<T> = match name {
        "splat" => epu.splat(element(arguments)?),
        "select" => {
            let mask: &Mask = store.get(arguments)?;
            with_operand!(store, arguments, T, yes => {
                with_operand!(store, arguments, T, no => mask.select(yes, no))
            })
        }
        "lookup" => store.get::<Table<T>>(arguments)?.lookup(store.value(arguments)?),
        "local_array" => {
            return Ok(store.keep(epu.local_array(arguments.size()?, element::<T>(arguments)?)?));
        }
        "get" => {
            let array: &LocalArray<T> = store.get(arguments)?;
            with_operand!(store, arguments, i32, index => array.get(index))
        }
        "set" => {
            return store.change(arguments, |array: &mut LocalArray<T>, store, arguments| {
                with_operand!(store, arguments, i32, index => {
                    with_operand!(store, arguments, T, value => array.set(index, value));
                });
                Ok(())
            });
        }
        "mac" => {
            return store.change(arguments, |sum: &mut Accumulator, store, arguments| {
                let a = store.value::<T>(arguments)?;
                with_operand!(store, arguments, T, b => sum.mac(a, b));
                Ok(())
            });
        }
        "lt" | "le" | "eq" | "ne" | "ge" | "gt" => {
            let a = store.value::<T>(arguments)?;
            let mask = with_operand!(store, arguments, T, b => match name {
                "lt" => a.lt(b),
                "le" => a.le(b),
                "eq" => a.eq(b),
                "ne" => a.ne(b),
                "ge" => a.ge(b),
                _ => a.gt(b),
            });
            return Ok(store.keep(mask));
        }
        _ => arithmetic(store.value(arguments)?, store, name, arguments)?,
    };
    Ok(store.keep_value(value))
}

fn arithmetic<T: Element>(
    a: &Var<T>,
    store: &Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Var<T>> {
    Ok(match name {
        "neg" => -a,
        "not" => !a,
        "abs" => a.abs(),
        "sqrt" => a.sqrt(),
        "copy" => a.clone(),
        "clamp" => a.clamp(element(arguments)?, element(arguments)?),
        "neighbour" => a.neighbour(arguments.choice(&SIDES)?),
        "shifted" => a.shifted(arguments.choice(&SIDES)?, arguments.size()?, element(arguments)?),
        "shl" => with_operand!(store, arguments, i32, bits => a << bits),
        "shr" => with_operand!(store, arguments, i32, bits => a >> bits),
        _ => with_operand!(store, arguments, T, b => match name {
            "add" => a + b,
            "sub" => a - b,
            "mul" => a * b,
            "div" => a / b,
            "rem" => a % b,
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "min" => a.min(b),
            "max" => a.max(b),
            "saturating_add" => a.saturating_add(b),
            "hypot" => a.hypot(b),
            _ => return Err(unknown(name)),
        }),
    })
}

/// `assign`, and `+=` and its kin. The operand comes first, since it may be the target itself.
pub fn update<T: Element>(
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    macro_rules! apply {
        ($a:ident, $b:expr, $bits:expr) => {
            match name {
                "assign" => $a.assign($b),
                "add" => *$a += $b,
                "sub" => *$a -= $b,
                "mul" => *$a *= $b,
                "div" => *$a /= $b,
                "rem" => *$a %= $b,
                "and" => *$a &= $b,
                "or" => *$a |= $b,
                "xor" => *$a ^= $b,
                "shl" => *$a <<= $bits,
                "shr" => *$a >>= $bits,
                _ => return Err(unknown(name)),
            }
        };
    }
    let operand = match arguments.next_is_handle() {
        true => Ok(Value::clone(store.get(arguments)?)),
        false => Err(arguments.word()?),
    };
    store.change(arguments, |target: &mut Value, _, _| {
        let a = Rc::make_mut(target).retyped_mut::<T>();
        match &operand {
            Ok(b) => apply!(a, b.retyped::<T>(), &**b),
            Err(bits) => apply!(a, T::from_bits(*bits), *bits),
        }
        Ok(())
    })
}

/// The operations on whole 32-bit words.
pub fn word(epu: &Epu, store: &mut Store, name: &str, arguments: &mut Arguments) -> Outcome<Datum> {
    let value = match name {
        "row" => epu.row(),
        "col" => epu.col(),
        "core_index" => epu.core_index(),
        "share" => return Ok(store.keep(Value::clone(store.get(arguments)?))),
        "neighbours" => {
            let all = store.value::<i32>(arguments)?.neighbours();
            let sides = [all.north, all.south, all.west, all.east];
            return Ok(Datum::Tuple(sides.map(|value| store.keep_value(value)).into()));
        }
        "sin_cos" => {
            let (sine, cosine) = store.value::<i32>(arguments)?.fixed_sin_cos(point(arguments)?);
            return Ok(Datum::Tuple(vec![store.keep_value(sine), store.keep_value(cosine)]));
        }
        _ => {
            let a = store.value::<i32>(arguments)?;
            match name {
                "leading_zeros" => a.leading_zeros(),
                "reduce" => {
                    let reduction = arguments.choice(&REDUCTIONS)?;
                    reduce_cores(epu, a.clone(), reduction)
                }
                "sqrt" => a.fixed_sqrt(point(arguments)?),
                "exp" => a.fixed_exp(point(arguments)?),
                "log" => a.fixed_ln(point(arguments)?),
                "atan2" => a.fixed_atan2(store.value(arguments)?, point(arguments)?),
                "mul" => {
                    with_operand!(store, arguments, i32, b => a.fixed_mul(b, point(arguments)?))
                }
                "div" => {
                    with_operand!(store, arguments, i32, b => a.fixed_div(b, point(arguments)?))
                }
                "mul_shift" => with_operand!(store, arguments, i32, multiplier => {
                    with_operand!(store, arguments, i32, shift => {
                        a.mul_shift(multiplier, shift, arguments.choice(&ROUNDINGS)?)
                    })
                }),
                _ => return Err(unknown(name)),
            }
        }
    };
    Ok(store.keep_value(value))
}

/// A number of fraction bits.
fn point(arguments: &mut Arguments) -> Outcome<u32> {
    Ok(arguments.integer(0, 31)? as u32)
}

pub fn mask(store: &mut Store, name: &str, arguments: &mut Arguments) -> Outcome<Datum> {
    let a: &Mask = store.get(arguments)?;
    let result = match name {
        "any" => return Ok(Datum::Integer(a.any()?.into())),
        "not" => !a,
        "and" => a & store.get::<Mask>(arguments)?,
        "or" => a | store.get::<Mask>(arguments)?,
        "xor" => a ^ store.get::<Mask>(arguments)?,
        _ => return Err(unknown(name)),
    };
    Ok(store.keep(result))
}

pub fn accumulator(
    epu: &Epu,
    store: &mut Store,
    name: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    match name {
        "narrow" => Ok(store.keep(epu.accumulator())),
        "wide" => Ok(store.keep(epu.wide_accumulator())),
        "add" => store.change(arguments, |sum: &mut Accumulator, store, arguments| {
            with_operand!(store, arguments, i32, value => sum.add(value));
            Ok(())
        }),
        "mul_shift" => {
            let sum: &Accumulator = store.get(arguments)?;
            let scaled = with_operand!(store, arguments, i32, multiplier => {
                with_operand!(store, arguments, i32, shift => {
                    sum.mul_shift(multiplier, shift, arguments.choice(&ROUNDINGS)?)
                })
            });
            Ok(store.keep_value(scaled))
        }
        "into_low" => {
            let (_, sum) = store.take::<Accumulator>(arguments)?;
            Ok(store.keep_value(sum.into_low()))
        }
        "into_words" => {
            let (low, high) = store.take::<Accumulator>(arguments)?.1.into_words();
            Ok(Datum::Tuple(vec![store.keep_value(low), store.keep_value(high)]))
        }
        _ => Err(unknown(name)),
    }
}

/// The debug print of a value or a mask.
pub fn show(store: &Store, name: &str, arguments: &mut Arguments) -> Outcome<Datum> {
    Ok(Datum::Text(match name {
        "mask" => store.get::<Mask>(arguments)?.to_string(),
        _ => store.value::<i32>(arguments)?.to_string(),
    }))
}
