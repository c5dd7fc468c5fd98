//! A LEON's own operations.

use corefield_myriad::Leon;

use super::{
    memory::buffer,
    task::{Message, padded},
};
use crate::{
    bytes::Bytes,
    datum::{Arguments, Datum, Owner, unknown, with_type},
    failure::Outcome,
};

pub fn operate(
    leon: &mut Leon,
    run: Owner,
    name: &str,
    element: &str,
    arguments: &mut Arguments,
) -> Outcome<Datum> {
    match name {
        "count" => Ok(Datum::count(leon.leon_count())),
        "mutex" => Ok(run.handle(leon.mutex())),
        "mailbox" => Ok(run.handle(leon.mailbox::<Message>())),
        "integer_ops" => Ok(leon.integer_ops(arguments.size()? as u32).into()),
        "load" => with_type!(element, [u8, u16, u32, u64], T => {
            let value = leon.load::<T>(buffer(arguments)?, arguments.size()?);
            Ok(Datum::Given(Bytes::new(vec![value])))
        }),
        "store" => with_type!(element, [u8, u16, u32, u64], T => {
            let (buffer, index) = (buffer::<T>(arguments)?, arguments.size()?);
            let value = bytemuck::pod_read_unaligned(&padded(arguments)?[..size_of::<T>()]);
            Ok(leon.store(buffer, index, value).into())
        }),
        _ => {
            let a = arguments.float()?;
            Ok(Datum::Float(match name {
                "add" => leon.add(a, arguments.float()?),
                "sub" => leon.sub(a, arguments.float()?),
                "mul" => leon.mul(a, arguments.float()?),
                "div" => leon.div(a, arguments.float()?),
                "max" => leon.max(a, arguments.float()?),
                "sqrt" => leon.sqrt(a),
                "abs" => leon.abs(a),
                "narrow" => leon.narrow(a).into(),
                "widen" => leon.widen(a as f32),
                _ => return Err(unknown(name)),
            }))
        }
    }
}
