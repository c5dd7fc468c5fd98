//! Running a product by columns.

use std::ops::Range;

use super::{
    super::{
        Inlet, Mapping, Outlet, Place, Products, Sums, pipeline,
        staging::{pairs, pieces, staged_bytes},
    },
    PackedWeights,
    schedule::{Schedule, Sizes},
};
use crate::{
    Accumulator, Codes, Element, Epu, Multiplicand, Ocm, Patches, Region, Result, Run, Tensor, Var,
    Window,
};

type Epilogue<'a, O> = dyn FnMut(Sums) -> Result<Var<O>> + 'a;

/// A product whose shapes have been checked.
pub(super) struct ColumnProduct<'a, A, W, O> {
    pub epu: &'a Epu,
    pub a: &'a Tensor<A>,
    /// A row for each column of each matrix.
    pub weights: &'a Tensor<W>,
    /// What the weights mean, if they are bytes of codes.
    pub packed: Option<&'a PackedWeights>,
    pub output: &'a Tensor<O>,
    pub products: &'a Products,
}

/// A block's operands in OCM.
struct Operands<A, W> {
    a: Ocm<A>,
    weights: Ocm<W>,
    multipliers: Option<Ocm<i16>>,
    zeros: Option<Ocm<u8>>,
    parameters: Option<Ocm<i32>>,
}

/// One pass of the bus over one chunk of weights. Its indices are relative to the block.
struct Pass {
    columns: Range<usize>,
    rows: Range<usize>,
    elements: Range<usize>,
}

/// A pass's weights in the registers.
#[expect(clippy::large_enum_variant, reason = "only two are alive at once")]
enum Held<W> {
    Plain(Patches<W>),
    Packed(Patches<u8>, Option<Patches<i16>>, Option<Patches<u8>>),
}

/// Brings in blocks of a matrix with a row for each column of the product, if there is one.
struct ByColumn<'a, T> {
    all: Option<&'a Tensor<T>>,
    inlet: Inlet<'a, T>,
}

impl<'a, T: Element> ByColumn<'a, T> {
    fn new(epu: &'a Epu, all: Option<&'a Tensor<T>>, columns: usize) -> Self {
        Self { all, inlet: Inlet::new(epu, columns * all.map_or(0, |all| all.shape()[3])) }
    }

    fn request(&mut self, columns: &Range<usize>) -> Result<Option<Ocm<T>>> {
        self.all.map(|all| self.inlet.request(&all.slice(2, columns.clone())?)).transpose()
    }
}

/// The OCM that one row of a matrix takes on its way through.
fn staged_row<T: Element>(matrix: Option<&Tensor<T>>) -> usize {
    matrix.map_or(0, |matrix| matrix.shape()[3] * staged_bytes(matrix))
}

impl<A: Multiplicand, W: Multiplicand, O: Element> ColumnProduct<'_, A, W, O> {
    fn sizes(&self) -> Sizes {
        let ([.., rows, columns], [.., depth]) = (self.output.shape(), self.a.shape());
        let parameters = self.products.parameters.as_ref();
        let grids = self.packed.map_or(0, |packed| {
            staged_row(packed.multipliers.as_ref()) + staged_row(packed.zeros.as_ref())
        });
        let for_column = staged_row(Some(self.weights)) + staged_row(parameters) + grids;
        Sizes {
            rows,
            depth,
            columns,
            data_bytes: size_of::<A>(),
            per_word: self.packed.map_or(4 / size_of::<W>(), |packed| 32 / packed.bits),
            block: self.packed.map_or(depth, |packed| packed.block),
            parameters: parameters.map_or(0, |parameters| parameters.shape()[3]),
            staged: [staged_row(Some(self.a)), for_column, staged_bytes(self.output)],
        }
    }

    pub fn run(&self, epilogue: &mut Epilogue<O>) -> Result<Mapping> {
        if self.output.is_empty() {
            return Ok(Mapping::default());
        }
        let (epu, sizes, [outer, inner, ..]) = (self.epu, self.sizes(), self.output.shape());
        let schedule @ Schedule { rows, columns, partitions, .. } = sizes.schedule(epu);
        let width = self.weights.shape()[3];
        let (mut data, mut weights) =
            (Inlet::new(epu, rows * sizes.depth), Inlet::new(epu, columns * width));
        let mut multipliers =
            ByColumn::new(epu, self.packed.and_then(|it| it.multipliers.as_ref()), columns);
        let mut zeros = ByColumn::new(epu, self.packed.and_then(|it| it.zeros.as_ref()), columns);
        let mut parameters = ByColumn::new(epu, self.products.parameters.as_ref(), columns);
        let mut outlet = Outlet::new(epu, rows * columns);

        let within = pairs(pieces(sizes.columns, columns), pieces(sizes.rows, rows));
        let regions = pairs(pairs(0..outer, 0..inner), within)
            .map(|((i, j), (columns, rows))| [i..i + 1, j..j + 1, rows, columns]);
        let request = |[i, j, rows, columns]: &Region| {
            let part =
                |lines: &Range<usize>, len: usize| [i.clone(), j.clone(), lines.clone(), 0..len];
            Ok(Operands {
                a: data.request(&self.a.region(part(rows, sizes.depth))?)?,
                weights: weights.request(&self.weights.region(part(columns, width))?)?,
                multipliers: multipliers.request(columns)?,
                zeros: zeros.request(columns)?,
                parameters: parameters.request(columns)?,
            })
        };
        let mut blocks = 0;
        pipeline(regions, request, |region, operands| {
            let part = self.output.region(region.clone())?;
            let target = outlet.open(&part)?;
            self.run_block(&schedule, &operands, (&target, &region), epilogue)?;
            blocks += 1;
            outlet.close(&target, &part)
        })?;
        Ok(Mapping { partitions: epu.config().cores() / partitions, positions: partitions, blocks })
    }

    /// Starts the flows of a pass's weights.
    fn fetch(&self, operands: &Operands<A, W>, pass: &Pass, partitions: usize) -> Result<Held<W>> {
        let (cores, Range { start, end }) =
            (Run::new(pass.columns.clone()).partitions(partitions), pass.elements.clone());
        let Some(&PackedWeights { bits, block, .. }) = self.packed else {
            return fetch_rows(self.epu, &operands.weights, cores, start..end).map(Held::Plain);
        };
        let (first, last) = (start / block, end.div_ceil(block));
        let multipliers = operands.multipliers.as_ref().map(|all| {
            let halves = all.shape()[3] / self.a.shape()[3].div_ceil(block);
            fetch_rows(self.epu, all, cores, halves * first..halves * last)
        });
        let zeros =
            operands.zeros.as_ref().map(|all| fetch_rows(self.epu, all, cores, first..last));
        let bytes = start * bits / 8..(end * bits).div_ceil(8);
        let codes = fetch_rows(self.epu, &operands.weights.reinterpret()?, cores, bytes)?;
        Ok(Held::Packed(codes, multipliers.transpose()?, zeros.transpose()?))
    }

    fn multiply(
        &self,
        sums: &mut [Accumulator],
        held: &Held<W>,
        elements: &Range<usize>,
    ) -> Result<()> {
        match (held, self.packed) {
            (Held::Packed(bytes, multipliers, zeros), Some(&PackedWeights { bits, block, .. })) => {
                let (multipliers, zeros) = (multipliers.as_ref(), zeros.as_ref());
                let (len, skipped) = (elements.len(), elements.start % block);
                self.epu
                    .mac_codes(sums, Codes { bytes, bits, len, block, skipped, multipliers, zeros })
            }
            (Held::Plain(weights), _) => self.epu.mac(sums, weights),
            (Held::Packed(..), None) => unreachable!("only packed weights are fetched as codes"),
        }
    }

    fn run_block(
        &self,
        &Schedule { partitions, chunk, accumulators, .. }: &Schedule,
        operands: &Operands<A, W>,
        (target, region): (&Ocm<O>, &Region),
        epilogue: &mut Epilogue<O>,
    ) -> Result<()> {
        let (epu, [.., height, width], [.., depth]) = (self.epu, target.shape(), self.a.shape());
        let tiles = pieces(width, epu.config().cores() / partitions);
        let passes =
            pairs(tiles, pairs(pieces(height, accumulators * partitions), pieces(depth, chunk)))
                .map(|(columns, (rows, elements))| Pass { columns, rows, elements });
        // Each row has `len` numbers. Row `i` is the range `within` of row `first + i`.
        let run = |first: usize, count: usize, within: &Range<usize>, len: usize| {
            let run = Run::new(first * len + within.start..first * len + within.end);
            run.rows(count, len).partitions(partitions)
        };
        let by_field =
            operands.parameters.as_ref().map(|all| all.permute([0, 1, 3, 2])).transpose()?;
        let fetch = |pass: &Pass| {
            let (weights, mut parameters) = (self.fetch(operands, pass, partitions)?, Vec::new());
            if let Some(all) = by_field.as_ref().filter(|_| pass.elements.end == depth) {
                for field in 0..all.shape()[2] {
                    let own = run(field, 1, &pass.columns, width).rows(partitions, 0);
                    parameters.push(epu.fetch_run(all, own, 0)?);
                }
            }
            Ok((weights, parameters))
        };
        let mut sums = Vec::new();
        pipeline(passes, fetch, |Pass { columns, rows, elements }, (weights, parameters)| {
            epu.stage_run(&operands.a, run(rows.start, rows.len(), &elements, depth))?;
            if elements.start == 0 {
                let zero =
                    |_| if self.products.wide { epu.wide_accumulator() } else { epu.accumulator() };
                sums.extend((0..rows.len().div_ceil(partitions)).map(zero));
            }
            self.multiply(&mut sums, &weights, &elements)?;
            drop(weights);
            if elements.end < depth {
                return Ok(());
            }
            for (total, first) in sums.drain(..).zip(rows.clone().step_by(partitions)) {
                let run = run(first, partitions.min(rows.end - first), &columns, width);
                let place = Place::in_order(epu, region, run);
                let sums = Sums { total, parameters: &parameters, patch_sum: None, place };
                epu.write_run(target, run, &epilogue(sums)?)?;
            }
            Ok(())
        })
    }
}

/// Starts a flow that gives each of `cores` some `elements` of its own row of `matrix`.
fn fetch_rows<T: Multiplicand>(
    epu: &Epu,
    matrix: &Ocm<T>,
    cores: Run,
    elements: Range<usize>,
) -> Result<Patches<T>> {
    let image = matrix.permute([0, 3, 1, 2])?;
    epu.fetch_patches(&image, &Window::new([1, 1]), cores, elements, T::from_bits(0))
}
