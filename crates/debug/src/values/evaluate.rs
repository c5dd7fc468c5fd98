//! The meaning of expressions.

use corefield_program::Type;

use super::{
    Place, Scalar, Value, arithmetic,
    parse::{self, Expression},
    show::MAX_DEPTH,
    signed, unsigned,
};
use crate::{Result, refuse, stack::Frame, view::View};

/// A global address, and the bytes to write there.
pub type Assignment = (u32, Vec<u8>);

impl View<'_> {
    fn parse(self, text: &str, frame: &Frame) -> Result<Expression> {
        parse::expression(text, &|name| self.named_type(name, frame))
    }

    /// Refuses a condition whose syntax is wrong.
    pub fn check_condition(self, text: &str, frame: &Frame) -> Result {
        match self.parse(text, frame)? {
            Expression::Assign(..) => refuse!("a condition compares with `==`, not `=`"),
            _ => Ok(()),
        }
    }

    /// The left side of `text`, if that is an assignment.
    pub fn assigned_part<'t>(self, text: &'t str, frame: &Frame) -> Option<&'t str> {
        let Ok(Expression::Assign(..)) = self.parse(text, frame) else { return None };
        let mut sides = text.match_indices('=').map(|(at, _)| (text[..at].trim(), &text[at + 1..]));
        let is_whole = |side: &str| self.parse(side, frame).is_ok();
        Some(sides.find(|(left, right)| is_whole(left) && is_whole(right)).map_or(text, |it| it.0))
    }

    /// The value of an expression in `frame`.
    pub fn evaluate(self, text: &str, frame: &Frame) -> Result<Value> {
        self.value(&self.parse(text, frame)?, frame)
    }

    /// The value of an expression, or of the left side of an assignment and the write to make.
    pub fn evaluate_or_assign(
        self,
        text: &str,
        frame: &Frame,
    ) -> Result<(Value, Option<Assignment>)> {
        match self.parse(text, frame)? {
            Expression::Assign(left, right) => {
                let left = self.value(&left, frame)?;
                let assignment = left.assignment(&self.value(&right, frame)?, self)?;
                Ok((left, Some(assignment)))
            }
            other => Ok((self.value(&other, frame)?, None)),
        }
    }

    /// The type that `text` names, or else that of the expression.
    pub fn type_of(self, text: &str, frame: &Frame) -> Result<Type> {
        let named = parse::type_name(text, &|name| self.named_type(name, frame));
        named.map_or_else(|| Ok(self.evaluate(text, frame)?.ty), Ok)
    }

    fn value(self, expression: &Expression, frame: &Frame) -> Result<Value> {
        let of = |expression: &Expression| self.value(expression, frame);
        let number =
            |ty: Type, value: i128| Value::from_scalar(ty, frame.core, Scalar::Integer(value));
        Ok(match expression {
            Expression::Literal(ty, scalar) => Value::from_scalar(ty.clone(), frame.core, *scalar),
            Expression::Name(name) => self.named_value(name, frame)?,
            Expression::Unary('*', operand) => of(operand)?.target(self)?,
            Expression::Unary('&', operand) => match of(operand)? {
                Value { ty, place: Place::Memory(address), .. } => {
                    number(Type::Pointer(ty.into()), address.into())
                }
                Value { place: Place::OptimisedOut, .. } => refuse!("the value is optimised out"),
                _ => refuse!("the value is not in memory, so it has no address"),
            },
            Expression::Unary('!', operand) => {
                number(signed(4), (!of(operand)?.is_true(self)?).into())
            }
            Expression::Unary('~', operand) => {
                arithmetic::binary("^", &of(operand)?, &number(signed(4), -1), self)?
            }
            Expression::Unary(sign, operand) => {
                let factor = number(signed(4), if *sign == '-' { -1 } else { 1 });
                arithmetic::binary("*", &of(operand)?, &factor, self)?
            }
            Expression::Binary(operator @ ("&&" | "||"), left, right) => {
                let left = of(left)?.is_true(self)?;
                let holds =
                    if left == (*operator == "||") { left } else { of(right)?.is_true(self)? };
                number(signed(4), holds.into())
            }
            Expression::Binary("@", first, count) => {
                let (first, count) = (of(first)?, of(count)?.integer(self)?);
                match (&first.place, u32::try_from(count)) {
                    (Place::Memory(_), Ok(count @ 1..)) => {
                        Value { ty: Type::Array(first.ty.into(), Some(count)), ..first }
                    }
                    _ => refuse!("`@` needs a value in memory, and then a count above zero"),
                }
            }
            Expression::Binary(operator, left, right) => {
                arithmetic::binary(operator, &of(left)?, &of(right)?, self)?
            }
            Expression::Choice(test, chosen, other) => {
                let (taken, left) =
                    if of(test)?.is_true(self)? { (chosen, other) } else { (other, chosen) };
                // The other side only gives its type, and may well make no sense just now.
                arithmetic::balanced(of(taken)?, of(left).ok().map(|it| it.ty), self)?
            }
            Expression::Member(operand, name) => {
                let mut whole = of(operand)?;
                if let Type::Pointer(_) | Type::Array(..) = whole.ty.plain() {
                    whole = whole.target(self)?;
                }
                match self.find_member(&whole, name, &mut (MAX_DEPTH * MAX_DEPTH)) {
                    Some(member) => member,
                    None => refuse!("`{}` has no member `{name}`", whole.ty),
                }
            }
            Expression::Index(array, index) => {
                let (array, index) = (of(array)?, of(index)?.integer(self)? as u32);
                if !matches!(array.ty.plain(), Type::Pointer(_) | Type::Array(..)) {
                    refuse!("a value of type `{}` has no elements", array.ty);
                }
                array.element(index).map_or_else(
                    || {
                        array
                            .target(self)
                            .map(|it| it.part(&it.ty, index.wrapping_mul(it.ty.size())))
                    },
                    Ok,
                )?
            }
            Expression::Cast(ty, operand) => of(operand)?.cast(ty, self)?,
            Expression::SizeOf(operand) => number(unsigned(4), of(operand)?.ty.size().into()),
            Expression::Assign(..) => refuse!("an assignment cannot stand here"),
        })
    }

    /// Looks in anonymous members too, but in no more of them than `budget` allows.
    fn find_member(self, whole: &Value, name: &str, budget: &mut usize) -> Option<Value> {
        *budget = budget.checked_sub(1)?;
        whole.members(self).iter().find_map(|member| match member.name.as_str() {
            "" => self.find_member(&whole.member(member), name, budget),
            own => (own == name).then(|| whole.member(member)),
        })
    }
}
