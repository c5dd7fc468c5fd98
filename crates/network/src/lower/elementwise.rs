//! Elementwise primitives as maps.

use super::{Lowered, Lowering, exact_24_bits, fixed::Real};
use crate::{
    curve::Curve,
    format::{Format, Storage},
    graph::{Binary, Clamp, Id, Operation, Round},
    plan::{Access, Stored},
    program::{Opcode, Program, Term},
    tensor::DType,
    view::View,
};

/// A map under construction.
struct MapDraft<'a> {
    shape: &'a [usize],
    inputs: Vec<Access>,
    program: Program,
    /// Whether the result has 32 bits, so that no constant should have only 16.
    is_fine: bool,
}

impl<'a> Lowering<'a> {
    fn draft(&self, operation: &Operation) -> MapDraft<'a> {
        let shape = &self.graph.values[operation.output].shape;
        let is_fine = self.formats.width(self.choice, operation.output) == Some(Storage::I32);
        MapDraft { shape, inputs: Vec::new(), program: Program::default(), is_fine }
    }

    /// A value as an operand of `draft`, broadcast to its shape. An integer has a scale of 1.
    fn operand(&mut self, draft: &mut MapDraft, id: Id) -> Lowered<Real> {
        let value = &self.graph.values[id];
        match value.constant.as_ref().and_then(|constant| constant.only()) {
            Some(number) if value.dtype.is_float() => Ok(Real::number(number)),
            Some(number) => {
                Ok(Real { term: (number as i32).into(), scale: 1.0, reach: number.abs() })
            }
            None => {
                let Stored { buffer, format } = match &value.constant {
                    Some(constant) if draft.is_fine && value.dtype.is_float() => {
                        self.stored_as(id, exact_24_bits(constant))?
                    }
                    _ => self.stored(id)?,
                };
                let code = draft.program.load(draft.inputs.len());
                draft
                    .inputs
                    .push(Access { buffer, view: View::broadcast(&value.shape, draft.shape) });
                Ok(draft.program.real(code, format))
            }
        }
    }

    fn finish(&mut self, mut draft: MapDraft, code: Term, format: Format) -> Lowered<Stored> {
        draft.program.result = code;
        Ok(Stored {
            buffer: self.map(draft.inputs, draft.program, draft.shape, format.storage),
            format,
        })
    }

    fn finish_real(
        &mut self,
        mut draft: MapDraft,
        x: Real,
        format: Format,
        clamp: Clamp,
    ) -> Lowered<Stored> {
        let code = draft.program.encode(x, format, clamp);
        self.finish(draft, code, format)
    }

    /// Stores an integer result, which wraps around as ONNX's integers do.
    fn finish_integer(
        &mut self,
        mut draft: MapDraft,
        number: Term,
        format: Format,
    ) -> Lowered<Stored> {
        let code = draft.program.apply(Opcode::Add, number, format.zero);
        draft.program.wraps = true;
        self.finish(draft, code, format)
    }

    pub(super) fn quantise(
        &mut self,
        operation: &Operation,
        scale: f32,
        zero: i64,
    ) -> Lowered<Stored> {
        let (x, dtype) = (operation.inputs[0], self.graph.values[operation.output].dtype);
        let format = Format::integer(dtype);
        let grid = format.dequantised(scale, zero);
        let (low, high) = dtype.range().into_inner();
        if high - low >= 255 {
            return Ok(Stored { format, ..self.stored_as(x, grid)? });
        }
        let (bytes, shape) = (self.stored_as(x, grid)?.buffer, &self.graph.values[x].shape);
        let program = Program::of(|program, code| program.clamp(code, low as i32, high as i32));
        Ok(Stored {
            buffer: self.map(vec![Access::dense(bytes, shape)], program, shape, format.storage),
            format,
        })
    }

    pub(super) fn position(&mut self, operation: &Operation, length: usize) -> Lowered<Stored> {
        let (mut draft, format) = (self.draft(operation), self.format(operation.output)?);
        let index = self.operand(&mut draft, operation.inputs[0])?.term;
        let position =
            draft.program.write([index], |[index]| index.if_less(0, index + length as i32, index));
        self.finish(draft, position, format)
    }

    pub(super) fn cast(&mut self, operation: &Operation) -> Lowered<Stored> {
        let source = self.stored(operation.inputs[0])?;
        let [from, to] =
            [operation.inputs[0], operation.output].map(|id| self.graph.values[id].dtype);
        let format = Format::integer(to);
        if to.is_float() || source.format == format && format.storage == Storage::I32 {
            return Ok(source);
        }
        let mut draft = self.draft(operation);
        let x = self.operand(&mut draft, operation.inputs[0])?;
        let program = &mut draft.program;
        let mut number = x.term;
        if to == DType::Bool {
            number = program.push(Opcode::IfEqual, &[x.term, 0.into(), 0.into(), 1.into()]);
        } else if from.is_float() {
            number = program.whole(x, Round::TowardZero).term;
        }
        if matches!(to, DType::I4 | DType::U4) {
            let low = *to.range().start() as i32;
            let from_low = program.apply(Opcode::Sub, number, low);
            let sixteens = program.apply(Opcode::ShiftRight, from_low, 4);
            let excess = program.apply(Opcode::ShiftLeft, sixteens, 4);
            number = program.apply(Opcode::Sub, number, excess);
        }
        self.finish_integer(draft, number, format)
    }

    pub(super) fn round(&mut self, operation: &Operation, direction: Round) -> Lowered<Stored> {
        let (mut draft, format) = (self.draft(operation), self.format(operation.output)?);
        let x = self.operand(&mut draft, operation.inputs[0])?;
        let whole = draft.program.whole(x, direction);
        self.finish_real(draft, whole, format, Clamp::NONE)
    }

    pub(super) fn binary(&mut self, operation: &Operation, operator: Binary) -> Lowered<Stored> {
        if let Some(interpolated) = self.interpolate(operation)? {
            return Ok(interpolated);
        }
        let (mut draft, format) = (self.draft(operation), self.format(operation.output)?);
        let mut a = self.operand(&mut draft, operation.inputs[0])?;
        let mut b = self.operand(&mut draft, operation.inputs[1])?;
        let is_real = self.graph.values[operation.inputs[0]].dtype.is_float();
        let (program, step) = (&mut draft.program, format.working_step());
        let opcode = match operator {
            Binary::Add => Opcode::Add,
            Binary::Sub => Opcode::Sub,
            Binary::Mul => Opcode::Mul,
            Binary::Div => Opcode::Div(0),
            Binary::Min => Opcode::Min,
            Binary::Max => Opcode::Max,
            Binary::Equal => Opcode::IfEqual,
            Binary::Less => Opcode::IfLess,
            Binary::And => Opcode::And,
            Binary::Or => Opcode::Or,
            Binary::Xor => Opcode::Xor,
            Binary::Rem | Binary::Pow => return self.in_floats(operation),
        };
        let real = match operator {
            Binary::Equal | Binary::Less => {
                if is_real {
                    // A constant's scale is its own size, and says nothing of the steps needed.
                    let varying = [a, b].into_iter().filter(|x| matches!(x.term, Term::Result(_)));
                    (a, b) =
                        program.align(a, b, varying.fold(f64::MAX, |step, x| step.min(x.scale)));
                }
                let truth = program.push(opcode, &[a.term, b.term, 1.into(), 0.into()]);
                return self.finish(draft, truth, format);
            }
            Binary::Div if !is_real => {
                let divisor =
                    program.push(Opcode::IfEqual, &[b.term, 0.into(), i32::MAX.into(), b.term]);
                let quotient = program.apply(opcode, a.term, divisor);
                return self.finish_integer(draft, quotient, format);
            }
            _ if !is_real => {
                let number = program.apply(opcode, a.term, b.term);
                return self.finish_integer(draft, number, format);
            }
            Binary::Mul => program.multiply(a, b, step),
            Binary::Div => program.divide(a, b, step),
            _ => program.combine(opcode, a, b, step),
        };
        self.finish_real(draft, real, format, operation.clamp)
    }

    pub(super) fn select(&mut self, operation: &Operation) -> Lowered<Stored> {
        let (mut draft, format) = (self.draft(operation), self.format(operation.output)?);
        let condition = self.operand(&mut draft, operation.inputs[0])?.term;
        let mut branch = |position: usize| -> Lowered<Term> {
            let value = self.operand(&mut draft, operation.inputs[position])?;
            Ok(draft.program.encode(value, format, Clamp::NONE))
        };
        let (yes, no) = (branch(1)?, branch(2)?);
        let code = draft.program.push(Opcode::IfEqual, &[condition, 0.into(), no, yes]);
        self.finish(draft, code, format)
    }

    pub(super) fn affine(&mut self, operation: &Operation) -> Lowered<Stored> {
        let scalar = |position: usize| self.graph.constant(operation.inputs[position])?.only();
        let only_scales = scalar(2) == Some(0.0) && operation.clamp == Clamp::NONE;
        if let Some(gain) = scalar(1).filter(|&gain| only_scales && gain > 0.0 && gain.is_finite())
        {
            let Stored { buffer, format } = self.stored(operation.inputs[0])?;
            return Ok(Stored { buffer, format: Format { scale: format.scale * gain, ..format } });
        }
        let (mut draft, format) = (self.draft(operation), self.format(operation.output)?);
        let x = self.operand(&mut draft, operation.inputs[0])?;
        let gain = self.operand(&mut draft, operation.inputs[1])?;
        let offset = self.operand(&mut draft, operation.inputs[2])?;
        let product = draft.program.multiply(x, gain, format.working_step());
        let sum = draft.program.combine(Opcode::Add, product, offset, format.working_step());
        self.finish_real(draft, sum, format, operation.clamp)
    }

    pub(super) fn curve(&mut self, operation: &Operation, curve: &Curve) -> Lowered<Stored> {
        let (x, mut format) =
            (self.stored_narrow(operation.inputs[0])?, self.format(operation.output)?);
        // The table's pieces would be spent on the headroom of a wider format.
        if format.storage == Storage::I32 {
            let range = self.formats.range(operation.output);
            format = range.map_or(format, |range| Format::fitting(Storage::I16, range));
        }
        let shape = &self.graph.values[operation.output].shape;
        let fit = || Program::of(|program, code| program.curve(curve, code, x.format, format));
        let key = format!("{curve:?} {:?} {format:?}", x.format);
        let program = self.store.curves.entry(key).or_insert_with(fit).clone();
        let buffer = self.map(vec![Access::dense(x.buffer, shape)], program, shape, format.storage);
        Ok(Stored { buffer, format })
    }
}
