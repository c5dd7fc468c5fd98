//! Kernels that treat each element on its own. Operands are repeated along axes of size 1.

use super::{
    Inlet, Outlet, blocks, pipeline,
    staging::{buffer_target, shrink_block, staged_bytes, volume},
};
use crate::{Element, Epu, Error, Ocm, Region, Result, Run, Shape, Tensor, Var};

/// How tensors are split into blocks for OCM. All take the first one's order of axes in memory.
pub(super) struct Blocking {
    shape: Shape,
    axes: [usize; 4],
    /// The OCM that an element of a block takes, over all tensors.
    bytes: usize,
    strides: Vec<[usize; 4]>,
}

impl Blocking {
    pub fn new<T: Element>(first: &Tensor<T>) -> Self {
        let mut axes = [0, 1, 2, 3];
        axes.sort_by_key(|&axis| std::cmp::Reverse(first.strides()[axis]));
        Self { shape: first.shape(), axes, bytes: 0, strides: Vec::new() }
    }

    #[track_caller]
    pub fn add<T: Element>(&mut self, tensor: &Tensor<T>) -> Result<Tensor<T>> {
        let tensor = tensor.expand(self.shape)?.permute(self.axes)?;
        if staged_bytes(&tensor) > 0 {
            self.bytes += staged_bytes(&tensor);
            self.strides.push(tensor.strides());
        }
        Ok(tensor)
    }

    /// The blocks, and the most elements in one.
    pub fn blocks(&self, epu: &Epu) -> (impl Iterator<Item = Region> + use<>, usize) {
        let shape = self.axes.map(|axis| self.shape[axis]);
        let target = buffer_target(epu, volume(shape) * self.bytes);
        let fits = |block| volume(block) * self.bytes <= target;
        let block = shrink_block(shape, &[0, 1, 2, 3], &self.strides, fits);
        (blocks(shape, block), volume(block))
    }
}

/// Runs `compute` over every run of every block, prefetching the next block and the next run.
fn stream<O: Element, Blocks, Values, const K: usize>(
    epu: &Epu,
    (regions, capacity): (impl Iterator<Item = Region>, usize),
    outputs: &[Tensor<O>],
    request: impl FnMut(&Region) -> Result<Blocks>,
    fetch: impl Fn(&Blocks, Run) -> Result<Values>,
    compute: &mut dyn FnMut(Values) -> [Var<O>; K],
) -> Result<()> {
    let mut outlets: Vec<_> = outputs.iter().map(|_| Outlet::new(epu, capacity)).collect();
    pipeline(regions, request, |region, inputs| {
        let mut targets = Vec::new();
        for (outlet, output) in outlets.iter_mut().zip(outputs) {
            let block = output.region(region.clone())?;
            targets.push((outlet.open(&block)?, block));
        }
        let runs = epu.runs(volume(region.map(|range| range.len())));
        pipeline(
            runs,
            |&run| fetch(&inputs, run),
            |run, values| {
                let mut results = targets.iter().zip(compute(values));
                results.try_for_each(|((target, _), result)| epu.write_run(target, run, &result))
            },
        )?;
        outlets.iter().zip(&targets).try_for_each(|(outlet, (ocm, block))| outlet.close(ocm, block))
    })
}

/// `output = operation(input)`.
#[track_caller]
pub fn map<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    mut operation: impl FnMut(Var<T>) -> Var<O>,
) -> Result<()> {
    let _scope = epu.scope("map");
    let mut blocking = Blocking::new(output);
    let (input, output) = (blocking.add(input)?, blocking.add(output)?);
    map_blocks(epu, &blocking, &input, output, &mut |value| [operation(value)])
}

fn map_blocks<T: Element, O: Element>(
    epu: &Epu,
    blocking: &Blocking,
    input: &Tensor<T>,
    output: Tensor<O>,
    operation: &mut dyn FnMut(Var<T>) -> [Var<O>; 1],
) -> Result<()> {
    let blocks = blocking.blocks(epu);
    let mut inlet = Inlet::new(epu, blocks.1);
    let request = |region: &Region| inlet.request(&input.region(region.clone())?);
    let fetch = |block: &Ocm<T>, run| epu.fetch_run(block, run, T::from_bits(0));
    stream(epu, blocks, &[output], request, fetch, operation)
}

/// `output = operation(a, b)`.
#[track_caller]
pub fn zip<A: Element, B: Element, O: Element>(
    epu: &Epu,
    a: &Tensor<A>,
    b: &Tensor<B>,
    output: &Tensor<O>,
    mut operation: impl FnMut(Var<A>, Var<B>) -> Var<O>,
) -> Result<()> {
    let _scope = epu.scope("zip");
    let mut blocking = Blocking::new(output);
    let (a, b, output) = (blocking.add(a)?, blocking.add(b)?, blocking.add(output)?);
    zip_blocks(epu, &blocking, (&a, &b), output, &mut |(a, b)| [operation(a, b)])
}

type Pair<A, B> = (Var<A>, Var<B>);

fn zip_blocks<A: Element, B: Element, O: Element>(
    epu: &Epu,
    blocking: &Blocking,
    (a, b): (&Tensor<A>, &Tensor<B>),
    output: Tensor<O>,
    operation: &mut dyn FnMut(Pair<A, B>) -> [Var<O>; 1],
) -> Result<()> {
    let blocks = blocking.blocks(epu);
    let (mut first, mut second) = (Inlet::new(epu, blocks.1), Inlet::new(epu, blocks.1));
    let request = |region: &Region| {
        Ok((
            first.request(&a.region(region.clone())?)?,
            second.request(&b.region(region.clone())?)?,
        ))
    };
    let fetch = |(a, b): &(Ocm<A>, Ocm<B>), run| {
        Ok((epu.fetch_run(a, run, A::from_bits(0))?, epu.fetch_run(b, run, B::from_bits(0))?))
    };
    stream(epu, blocks, &[output], request, fetch, operation)
}

/// `outputs = operation(inputs)`, for any number of each. The outputs have one shape.
#[track_caller]
pub fn map_many<T: Element, O: Element, const I: usize, const K: usize>(
    epu: &Epu,
    inputs: [&Tensor<T>; I],
    outputs: [&Tensor<O>; K],
    mut operation: impl FnMut([Var<T>; I]) -> [Var<O>; K],
) -> Result<()> {
    let _scope = epu.scope("map_many");
    let Some(first) = outputs.first() else { return Err(Error::argument("there are no outputs")) };
    let mut blocking = Blocking::new(first);
    let (mut sources, mut targets) = (Vec::new(), Vec::new());
    for input in inputs {
        sources.push(blocking.add(input)?);
    }
    for output in outputs {
        super::expect_shape("every output", output.shape(), first.shape())?;
        targets.push(blocking.add(output)?);
    }
    let blocks = blocking.blocks(epu);
    let mut inlets: Vec<_> = sources.iter().map(|_| Inlet::new(epu, blocks.1)).collect();
    let request = |region: &Region| -> Result<Vec<Ocm<T>>> {
        let both = inlets.iter_mut().zip(&sources);
        both.map(|(inlet, source)| inlet.request(&source.region(region.clone())?)).collect()
    };
    let fetch = |blocks: &Vec<Ocm<T>>, run| -> Result<Vec<Var<T>>> {
        blocks.iter().map(|block| epu.fetch_run(block, run, T::from_bits(0))).collect()
    };
    stream(epu, blocks, &targets, request, fetch, &mut |values| {
        operation(values.try_into().expect("there is a value for each input"))
    })
}

/// Copies between any two views of one shape, through the array. With views, this also slices,
/// joins, repeats and permutes.
#[track_caller]
pub fn copy<T: Element>(epu: &Epu, input: &Tensor<T>, output: &Tensor<T>) -> Result<()> {
    map(epu, input, output, |value| value)
}

/// Swaps rows and columns in each channel.
#[track_caller]
pub fn transpose<T: Element>(epu: &Epu, input: &Tensor<T>, output: &Tensor<T>) -> Result<()> {
    let swapped = input.permute([0, 1, 3, 2])?;
    super::expect_shape("the output", output.shape(), swapped.shape())?;
    copy(epu, &swapped, output)
}

/// `output = a + b`, wrapping.
#[track_caller]
pub fn add<T: Element>(epu: &Epu, a: &Tensor<T>, b: &Tensor<T>, output: &Tensor<T>) -> Result<()> {
    zip(epu, a, b, output, |a, b| a + b)
}

/// `output = a - b`, wrapping.
#[track_caller]
pub fn subtract<T: Element>(
    epu: &Epu,
    a: &Tensor<T>,
    b: &Tensor<T>,
    output: &Tensor<T>,
) -> Result<()> {
    zip(epu, a, b, output, |a, b| a - b)
}

/// `output = a * b`, wrapping. A fixed-point product is rounded down.
#[track_caller]
pub fn multiply<T: Element>(
    epu: &Epu,
    a: &Tensor<T>,
    b: &Tensor<T>,
    output: &Tensor<T>,
) -> Result<()> {
    zip(epu, a, b, output, |a, b| a * b)
}
