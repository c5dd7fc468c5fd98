//! Softmax and normalisation. Each row is scaled by its own statistics in 32 bits, so only the
//! input and the output depend on calibration.

use super::{Lowered, Lowering, fixed::Real, folds::Reduction};
use crate::{
    format::{Format, Storage},
    graph::{Clamp, Fold, Operation},
    plan::{Access, BufferId, Stored},
    program::{Opcode, Program, Term},
    view::View,
};

/// The bits of a word that a 32-bit format leaves above its range and its sign, less one for safety.
const SPARE_BITS: u32 = 4;

/// The fraction bits of a row's mean, and of the deviations from it.
fn mean_bits(format: Format) -> i32 {
    if format.storage == Storage::I32 { 0 } else { 8 }
}

fn bits_to_count(length: usize) -> u32 {
    length.next_power_of_two().ilog2()
}

impl Lowering<'_> {
    /// Maps `elements`, with the further inputs `rows` holding one value for each row.
    pub(super) fn map_rows(
        &mut self,
        elements: BufferId,
        rows: &[BufferId],
        dims: [usize; 3],
        program: Program,
        storage: Storage,
    ) -> BufferId {
        let view = View::broadcast(&[dims[0], 1, dims[2]], &dims);
        let rows = rows.iter().map(|&buffer| Access { buffer, view: view.clone() });
        self.map(
            [Access::dense(elements, &dims)].into_iter().chain(rows).collect(),
            program,
            &dims,
            storage,
        )
    }

    pub(super) fn softmax(&mut self, operation: &Operation, dims: [usize; 3]) -> Lowered<Stored> {
        let (x, format) =
            (self.stored_narrow(operation.inputs[0])?, self.format(operation.output)?);
        let peaks = self.run_reduction(Reduction::new(Fold::Max, x.buffer, dims));

        // As many fraction bits as leave room for the row's sum.
        let bits = (30 - bits_to_count(dims[1])).min(24);
        let exponential = Program::of(|program, code| {
            let peak = program.load(1);
            let term = program.apply(Opcode::Sub, code, peak);
            let below_peak = Real { term, scale: x.format.scale, reach: 65536.0 };
            let power = program.rescale(below_peak, 1.0 / f64::from(1 << bits));
            program.push(Opcode::Exp(bits), &[power.term])
        });
        let powers = self.map_rows(x.buffer, &[peaks], dims, exponential, Storage::I32);

        let finish = Program::of(|program, sum| program.apply(Opcode::Div(30), 1 << bits, sum));
        let inverses =
            self.run_reduction(Reduction { finish, ..Reduction::new(Fold::Sum, powers, dims) });
        let share = Program::of(|program, power| {
            let inverse = program.load(1);
            let (term, one) =
                (program.apply(Opcode::MulShift(bits), power, inverse), f64::from(1 << 30));
            program.encode(Real { term, scale: 1.0 / one, reach: 2.0 * one }, format, Clamp::NONE)
        });
        Ok(Stored {
            buffer: self.map_rows(powers, &[inverses], dims, share, format.storage),
            format,
        })
    }

    pub(super) fn normalise(
        &mut self,
        operation: &Operation,
        length: usize,
        centred: bool,
        epsilon: f64,
    ) -> Lowered<Stored> {
        let (x, format) = (operation.inputs[0], self.format(operation.output)?);
        let x = if self.choice.normalises_words { self.stored(x)? } else { self.stored_narrow(x)? };
        let dims = [self.graph.values[operation.output].len() / length, length, 1];
        let fine = libm::ldexp(x.format.scale, -mean_bits(x.format));
        // Epsilon counts as one more deviation, so that it is scaled along with the others.
        let floor = (epsilon.max(0.0).sqrt() / fine).round().clamp(1.0, f64::from(1 << 30)) as i32;

        let mut rows = Vec::new();
        if centred && x.format.storage == Storage::I32 {
            // Each element drops as many bits as leave room for the row's sum.
            let shift = bits_to_count(length).saturating_sub(SPARE_BITS);
            let each = Program::of(|program, code| {
                let steps = program.real(code, x.format).term;
                program.apply(Opcode::MulShift(shift), steps, 1)
            });
            let finish = Program::of(|program, term| {
                let scale = f64::from(1 << shift) / length as f64;
                program.rescale(Real { term, scale, reach: f64::from(1 << 30) }, 1.0).term
            });
            let sum = Reduction::new(Fold::Sum, x.buffer, dims);
            rows.push(self.run_reduction(Reduction { each, finish, ..sum }));
        } else if centred {
            rows.push(self.run_reduction(Reduction::real_sum(x, dims, |program, sum| {
                program.rescale(sum.times(1.0 / length as f64), fine).term
            })));
        }
        let (shift_input, inverse_input) = (rows.len() + 1, rows.len() + 2);
        let deviation =
            |program: &mut Program, code: Term| deviation(program, code, x.format, centred);
        let raised = |program: &mut Program, number: Term| {
            let shift = program.load(shift_input);
            program.apply(Opcode::ShiftLeft, number, shift)
        };

        // The shift that brings the row's largest deviation to between 2^30 and 2^31.
        let each = Program::of(|program, code| {
            let deviation = deviation(program, code);
            program.push(Opcode::Abs, &[deviation])
        });
        let finish = Program::of(|program, largest| {
            let largest = program.apply(Opcode::Max, largest, floor);
            let zeros = program.push(Opcode::LeadingZeros, &[largest]);
            program.apply(Opcode::Sub, zeros, 1)
        });
        let largest = Reduction::new(Fold::Max, x.buffer, dims);
        rows.push(self.run_reduction(Reduction { rows: rows.clone(), each, finish, ..largest }));

        // With d a raised deviation: variance = mean(d^2) / 2^32, root = sqrt(variance) * 2^15,
        // and inverse = 2^46 / root.
        let count_bits = bits_to_count(length);
        let each = Program::of(|program, code| {
            let deviation = deviation(program, code);
            let raised = raised(program, deviation);
            program.apply(Opcode::MulShift(32 + count_bits), raised, raised)
        });
        let finish = Program::of(|program, term| {
            let scale = f64::from(1 << count_bits) / length as f64;
            let mean = program.rescale(Real { term, scale, reach: f64::from(1 << 30) }, 1.0).term;
            let floor = raised(program, floor.into());
            let epsilon = program.apply(Opcode::MulShift(32), floor, floor);
            let variance = program.apply(Opcode::Add, mean, epsilon);
            let variance = program.apply(Opcode::Max, variance, 1);
            let root = program.push(Opcode::Sqrt(30), &[variance]);
            program.apply(Opcode::Div(30), 1 << 16, root)
        });
        let squares = Reduction::new(Fold::Sum, x.buffer, dims);
        rows.push(self.run_reduction(Reduction { rows: rows.clone(), each, finish, ..squares }));

        let unit = Program::of(|program, code| {
            let deviation = deviation(program, code);
            let (raised, inverse) = (raised(program, deviation), program.load(inverse_input));
            let term = program.apply(Opcode::MulShift(31), raised, inverse);
            program.encode(
                Real { term, scale: 1.0 / 65536.0, reach: i32::MAX.into() },
                format,
                Clamp::NONE,
            )
        });
        Ok(Stored { buffer: self.map_rows(x.buffer, &rows, dims, unit, format.storage), format })
    }
}

/// An element with [`mean_bits`] fraction bits, less the row's mean at input 1 if `centred`.
fn deviation(program: &mut Program, code: Term, format: Format, centred: bool) -> Term {
    let steps = program.real(code, format).term;
    let fine = program.apply(Opcode::ShiftLeft, steps, mean_bits(format));
    let mean = if centred { program.load(1) } else { 0.into() };
    program.apply(Opcode::Sub, fine, mean)
}
