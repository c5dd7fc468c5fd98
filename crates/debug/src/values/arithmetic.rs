//! C's binary operators, with its conversions.

use corefield_program::Type;

use super::{Scalar, Value, float, is_float, is_signed, signed, unsigned};
use crate::{Result, refuse, view::View};

/// What a pointer or an array points to.
fn pointee(ty: &Type) -> Option<&Type> {
    match ty.plain() {
        Type::Pointer(target) | Type::Array(target, _) => Some(target),
        Type::Function(..) => Some(ty),
        _ => None,
    }
}

fn promoted(ty: &Type) -> Type {
    match ty.size() {
        _ if pointee(ty).is_some() => unsigned(4),
        size if is_float(ty) => float(if size == 4 { 4 } else { 8 }),
        ..4 => signed(4),
        size if is_signed(ty) || matches!(ty.plain(), Type::Enum(..)) => signed(size.min(8)),
        size => unsigned(size.min(8)),
    }
}

/// The type that C's usual arithmetic conversions give.
fn common(left: &Type, right: &Type) -> Type {
    let rank = |ty: &Type| (is_float(ty), ty.size(), !is_signed(ty));
    std::cmp::max_by_key(promoted(left), promoted(right), rank)
}

/// `value`, converted as `?:` does when its other side has the type `other`.
pub fn balanced(value: Value, other: Option<Type>, view: View) -> Result<Value> {
    let is_number = |ty: &Type| matches!(ty.plain(), Type::Number(..) | Type::Enum(..));
    match other.filter(|other| is_number(other) && is_number(&value.ty)) {
        Some(other) => value.cast(&common(&value.ty, &other), view),
        None => Ok(value),
    }
}

pub fn binary(operator: &str, left: &Value, right: &Value, view: View) -> Result<Value> {
    let result = |ty: Type, scalar| Ok(Value::from_scalar(ty, left.core, scalar));
    let kind = |target: &Type| i128::from(target.size().max(1));
    match (operator, pointee(&left.ty), pointee(&right.ty)) {
        ("+", None, Some(_)) => return binary("+", right, left, view),
        ("+" | "-", Some(target), None) => {
            let offset = right.integer(view)? * kind(target) * if operator == "+" { 1 } else { -1 };
            let address = Scalar::Integer(left.integer(view)? + offset);
            return result(Type::Pointer(target.clone().into()), address);
        }
        ("-", Some(target), Some(_)) => {
            let distance = (left.integer(view)? - right.integer(view)?) / kind(target);
            return result(signed(4), Scalar::Integer(distance));
        }
        _ => {}
    }
    let is_shift = matches!(operator, "<<" | ">>");
    let ty = if is_shift { promoted(&left.ty) } else { common(&left.ty, &right.ty) };
    let (a, b) = (left.cast(&ty, view)?.scalar(view)?, right.cast(&ty, view)?.scalar(view)?);
    let comparisons = [
        ("==", a == b),
        ("!=", a != b),
        ("<", a < b),
        (">", a > b),
        ("<=", a <= b),
        (">=", a >= b),
    ];
    if let Some((_, holds)) = comparisons.into_iter().find(|&(it, _)| it == operator) {
        return result(signed(4), Scalar::Integer(holds.into()));
    }
    let value = match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => Scalar::Float(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => refuse!("this operator needs integers, not `{ty}`"),
        }),
        (Scalar::Integer(a), Scalar::Integer(b)) => Scalar::Integer(match operator {
            "/" | "%" if b == 0 => refuse!("division by zero"),
            "<<" | ">>" if !(0..i128::from(8 * ty.size())).contains(&b) => {
                refuse!("cannot shift a value of type `{ty}` by {b}")
            }
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a / b,
            "%" => a % b,
            "&" => a & b,
            "|" => a | b,
            "^" => a ^ b,
            "<<" => a << b,
            _ => a >> b,
        }),
        _ => unreachable!("both operands have been converted to one type"),
    };
    result(ty, value)
}
