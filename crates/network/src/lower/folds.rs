//! Reductions and pooling.

use super::{Lowered, Lowering, exact_24_bits, fixed::Real};
use crate::{
    format::{Format, Storage},
    graph::{Clamp, Fold, Operation, Slide},
    plan::{Access, ArrayStep, BufferId, Map, Pool, Stored, Taps},
    program::{Opcode, Program, Term},
    view::View,
    windows::Windows,
};

/// The most elements that one core folds in one pass.
const MOST_TAPS: usize = 256;

/// A fold along the axis of `[outer, axis, inner]`.
pub(super) struct Reduction {
    pub fold: Fold,
    /// See [`Taps::combine`].
    pub combine: Option<Program>,
    pub source: BufferId,
    pub dims: [usize; 3],
    /// Further inputs of the two programs, each with a value for every result.
    pub rows: Vec<BufferId>,
    /// Applied to each element.
    pub each: Program,
    /// Bits dropped from partial sums, so that the whole fits a word.
    pub shift: u32,
    /// Applied to each result.
    pub finish: Program,
    pub storage: Storage,
}

impl Reduction {
    pub fn new(fold: Fold, source: BufferId, dims: [usize; 3]) -> Self {
        let (each, finish) = (Program::identity(), Program::identity());
        Self {
            fold,
            combine: None,
            source,
            dims,
            rows: Vec::new(),
            each,
            shift: 0,
            finish,
            storage: Storage::I32,
        }
    }

    /// A sum of real numbers of at most 16 bits. `finish` turns it into a result.
    pub fn real_sum(
        x: Stored,
        dims: [usize; 3],
        finish: impl FnOnce(&mut Program, Real) -> Term,
    ) -> Self {
        let count = dims[1];
        let shift =
            (count.next_power_of_two().ilog2() + x.format.storage.bits()).saturating_sub(31);
        let finish = Program::of(|program, codes| {
            let sum = program.real_sum(codes, x.format, count, shift);
            finish(program, sum)
        });
        Self { shift, finish, ..Self::new(Fold::Sum, x.buffer, dims) }
    }

    /// How many cores share each result's elements in a first pass, if one core should not fold
    /// them all. It does not depend on the machine, so neither do the results.
    fn parts(&self) -> Option<usize> {
        let [outer, length, inner] = self.dims;
        if length <= if outer * inner < 256 { 64 } else { MOST_TAPS } {
            return None;
        }
        let least = length.isqrt().max(length.div_ceil(MOST_TAPS));
        Some((least..2 * least).find(|&parts| length.is_multiple_of(parts)).unwrap_or(least))
    }

    /// The source as `elements`, and the rows broadcast to match.
    fn inputs(&self, elements: View) -> Vec<Access> {
        let view = View::broadcast(&[self.dims[0], 1, self.dims[2]], &elements.dims);
        let rows = self.rows.iter().map(|&buffer| Access { buffer, view: view.clone() });
        [Access { buffer: self.source, view: elements }].into_iter().chain(rows).collect()
    }

    /// The map that folds `count` elements, `parts` apart from `first` on, into each place of `output`.
    fn pass(&self, first: usize, count: usize, program: Program, output: Access) -> ArrayStep {
        let parts = output.view.dims[1];
        let inputs = self.inputs(View::dense(&self.dims).slice(1, first, parts, 1));
        let offsets =
            View { offset: 0, dims: vec![count], strides: vec![(parts * self.dims[2]) as isize] };
        let taps = Some(Taps {
            fold: self.fold,
            combine: self.combine.clone(),
            offsets,
            each: self.each.clone(),
        });
        ArrayStep::Map(Map { inputs, taps, program, output })
    }
}

impl Program {
    /// The real number that a sum of `count` codes stands for, after a shift to the right.
    fn real_sum(&mut self, codes: Term, format: Format, count: usize, shift: u32) -> Real {
        let (count, factor) = (count as f64, f64::from(1 << shift));
        let term = self.apply(
            Opcode::Sub,
            codes,
            (f64::from(format.zero) * count / factor).round() as i32,
        );
        Real { term, scale: format.scale * factor, reach: format.reach() * count / factor }
    }
}

impl Lowering<'_> {
    pub(super) fn run_reduction(&mut self, reduction: Reduction) -> BufferId {
        let [outer, length, inner] = reduction.dims;
        let Some(parts) = reduction.parts() else {
            let buffer = self.buffer(reduction.storage, outer * inner);
            let output = Access::dense(buffer, &[outer, 1, inner]);
            self.steps.push(reduction.pass(0, length, reduction.finish.clone(), output));
            return buffer;
        };
        let (count, rest) = (length / parts, length % parts);
        let dims = [outer, parts + rest, inner];
        let source = self.buffer(Storage::I32, dims.iter().product());
        let shifted =
            Program::of(|program, sum| program.apply(Opcode::MulShift(reduction.shift), sum, 1));
        for (first, count, place, places) in [(0, count, 0, parts), (length - rest, 1, parts, rest)]
        {
            if places > 0 {
                let output =
                    Access { buffer: source, view: View::dense(&dims).slice(1, place, places, 1) };
                self.steps.push(reduction.pass(first, count, shifted.clone(), output));
            }
        }
        self.run_reduction(Reduction {
            source,
            dims,
            each: Program::identity(),
            shift: 0,
            ..reduction
        })
    }

    pub(super) fn reduce(
        &mut self,
        operation: &Operation,
        fold: Fold,
        dims: [usize; 3],
        factor: f64,
    ) -> Lowered<Stored> {
        let x = operation.inputs[0];
        let (reduction, format) = if fold == Fold::Sum && self.graph.values[x].dtype.is_float() {
            let format = self.format(operation.output)?;
            let finish = |program: &mut Program, sum: Real| {
                program.encode(sum.times(factor), format, Clamp::NONE)
            };
            (Reduction::real_sum(self.stored_narrow(x)?, dims, finish), format)
        } else {
            let Stored { buffer, format } = self.stored(x)?;
            let extra_zeros = if fold == Fold::Sum { dims[1] as i32 - 1 } else { 0 };
            let finish = Program::of(|program, codes| {
                program.apply(Opcode::Sub, codes, format.zero.wrapping_mul(extra_zeros))
            });
            let finish = Program { wraps: fold == Fold::Sum, ..finish };
            (Reduction { finish, ..Reduction::new(fold, buffer, dims) }, format)
        };
        Ok(Stored {
            buffer: self.run_reduction(Reduction { storage: format.storage, ..reduction }),
            format,
        })
    }

    pub(super) fn pool(
        &mut self,
        operation: &Operation,
        fold: Fold,
        slides: &[Slide],
    ) -> Lowered<Stored> {
        let id = operation.inputs[0];
        let x = if fold == Fold::Sum { self.stored_narrow(id)? } else { self.stored(id)? };
        let windows = Windows::new(self.graph.values[id].len(), slides);
        let (shape, taps) = (windows.corners.dims.clone(), windows.taps.len());
        let (mut program, mut format, mut factors) = (Program::identity(), x.format, None);
        if fold == Fold::Sum {
            format = self.format(operation.output)?;
            let sum = program.real_sum(program.result, x.format, taps, 0);
            if sum.reach > f64::from(i32::MAX) {
                return Err("its window is too large for a 32-bit sum".to_owned().into());
            }
            let given = operation.inputs[1];
            let constant =
                self.graph.constant(given).ok_or("its factors must be constant".to_owned())?;
            let mean = match constant.only() {
                Some(factor) => sum.times(factor),
                None => {
                    let Stored { buffer, format: held } =
                        self.stored_as(given, exact_24_bits(constant))?;
                    factors = Some(Access { buffer, view: View::broadcast(&shape[1..], &shape) });
                    let code = program.load(1);
                    let factor = program.real(code, held);
                    program.multiply(sum, factor, format.scale)
                }
            };
            program.result = program.encode(mean, format, Clamp::NONE);
        }
        let (buffer, is_sum) =
            (self.buffer(format.storage, windows.corners.len()), fold == Fold::Sum);
        let output = Access::dense(buffer, &shape);
        let Some(slides) = as_plane(slides).filter(|_| fold != Fold::Min) else {
            let neutral = if is_sum { x.format.zero } else { x.format.storage.limits().0 };
            let data = Access { buffer: self.padded(x, &windows, neutral), view: windows.corners };
            let (inputs, each) = ([data].into_iter().chain(factors).collect(), Program::identity());
            let taps = Some(Taps { fold, combine: None, offsets: windows.taps, each });
            self.steps.push(ArrayStep::Map(Map { inputs, taps, program, output }));
            return Ok(Stored { buffer, format });
        };
        let (sum, factors) =
            (is_sum.then(|| (x.format.zero, program.tidied())), factors.map(|own| own.buffer));
        self.steps.push(ArrayStep::Pool(Pool {
            data: x.buffer,
            slides,
            sum,
            factors,
            output: buffer,
        }));
        Ok(Stored { buffer, format })
    }

    /// `x` with the margins that its windows reach into, filled with `neutral`.
    pub(super) fn padded(&mut self, x: Stored, windows: &Windows, neutral: i32) -> BufferId {
        if windows.padded_length == windows.interior.len() {
            return x.buffer;
        }
        let buffer = self.buffer(x.format.storage, windows.padded_length);
        for view in &windows.margins {
            self.fill(Access { buffer, view: view.clone() }, neutral);
        }
        self.copy_into(x, Stored { buffer, ..x }, windows.interior.clone());
        buffer
    }
}

/// Windows of one axis or two, as rows and columns.
fn as_plane(slides: &[Slide]) -> Option<[Slide; 2]> {
    let one = Slide { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad_before: 0 };
    match *slides {
        [across] => Some([one, across]),
        [down, across] => Some([down, across]),
        _ => None,
    }
}
