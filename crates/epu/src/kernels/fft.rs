//! Fourier transforms of each row, in 32-bit fixed point.

use super::{
    Inlet, Outlet, copy, expect_shape, map_many, pipeline,
    staging::{buffer_target, pieces, staged_bytes},
};
use crate::{Ddr, Epu, Error, Ocm, Result, Rounding, Run, Shape, Tensor, Var};

/// The longest row that is not a power of two. Those take time that grows as the square.
const MAX_DIRECT_LEN: usize = 4096;
/// Fraction bits of a sine or cosine.
const TWIDDLE_BITS: i32 = 30;

/// Which way a transform goes. The scaling is NumPy's `norm="forward"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To frequencies, divided by the length so that nothing can overflow.
    Forward,
    /// From frequencies, with no division.
    Inverse,
}

/// Real and imaginary parts.
type Complex<T> = [T; 2];

/// Transforms each row of `input`, which is real and imaginary parts, into `output`.
///
/// The binary point may be anywhere. Every input and output must be less than 2^30 in magnitude.
/// Lengths that are powers of two use Stockham's radix-2 algorithm; others, up to 4096, the
/// defining sum.
#[track_caller]
pub fn fft(
    epu: &Epu,
    input: [&Tensor<i32>; 2],
    output: [&Tensor<i32>; 2],
    direction: Direction,
) -> Result<()> {
    let _scope = epu.scope("fft");
    let (shape, len) = (input[0].shape(), input[0].shape()[3]);
    for part in input.into_iter().chain(output) {
        expect_shape("every part", part.shape(), shape)?;
    }
    if input[0].is_empty() {
        return Ok(());
    }
    let rows = [1, 1, input[0].len() / len, len];
    let input = [input[0].reshape(rows)?, input[1].reshape(rows)?];
    let output = [output[0].reshape(rows)?, output[1].reshape(rows)?];
    match len {
        1 => (0..2).try_for_each(|part| copy(epu, &input[part], &output[part])),
        _ if len.is_power_of_two() => stockham(epu, input, &output, direction),
        ..=MAX_DIRECT_LEN => direct(epu, &input, &output, direction),
        _ => Err(Error::argument(format!(
            "a row over {MAX_DIRECT_LEN} long must be a power of two, not {len}"
        ))),
    }
}

fn both<T>(mut make: impl FnMut(usize) -> Result<T>) -> Result<Complex<T>> {
    Ok([make(0)?, make(1)?])
}

/// Fills `table` with the first of the `len` roots of unity, by CORDIC.
fn fill_twiddles(
    epu: &Epu,
    table: &Complex<Tensor<i32>>,
    len: usize,
    direction: Direction,
) -> Result<()> {
    let capacity = table[0].len().min(buffer_target(epu, 0) / 16);
    let mut outlets = [Outlet::new(epu, capacity), Outlet::new(epu, capacity)];
    for block in pieces(table[0].len(), capacity) {
        let parts = both(|part| table[part].slice(3, block.clone()))?;
        let targets = both(|part| outlets[part].open(&parts[part]))?;
        for run in epu.runs(block.len()) {
            let index = epu.core_index() + (block.start + run.places().start) as i32;
            let turns = index.fixed_div(len as i32, 31)
                * if direction == Direction::Forward { -2 } else { 2 };
            let (sine, cosine) = turns.sin_cos_turns();
            epu.write_run(&targets[0], run, &cosine)?;
            epu.write_run(&targets[1], run, &sine)?;
        }
        both(|part| outlets[part].close(&targets[part], &parts[part]))?;
    }
    Ok(())
}

/// `value * twiddle / 2^shift`.
fn rotate([re, im]: [&Var; 2], [cosine, sine]: [&Var; 2], shift: i32) -> Complex<Var> {
    let times =
        |value: &Var, by: &Var| value.mul_shift(by, TWIDDLE_BITS + shift, Rounding::HalfEven);
    [times(re, cosine) - times(im, sine), times(re, sine) + times(im, cosine)]
}

fn stockham(
    epu: &Epu,
    mut source: Complex<Tensor<i32>>,
    output: &Complex<Tensor<i32>>,
    direction: Direction,
) -> Result<()> {
    let shape @ [.., rows, len] = source[0].shape();
    // The stages pass between two scratch tensors, on the chip if a quarter of OCM stays free.
    let on_chip = 4 * (4 * rows * len + len) <= epu.largest_free_ocm() / 4 * 3;
    let scratch = |shape: Shape| {
        both(|_| {
            Ok(if on_chip {
                epu.allocate(shape)?.anywhere()
            } else {
                Ddr::zeros(shape)?.anywhere()
            })
        })
    };
    let (twiddles, scratch) = (scratch([1, 1, 1, len / 2])?, [scratch(shape)?, scratch(shape)?]);
    fill_twiddles(epu, &twiddles, len, direction)?;
    let halve = i32::from(direction == Direction::Forward);
    for stage in 0..len.ilog2() as usize {
        let (stride, half) = (1 << stage, len >> (stage + 1));
        let target = if half == 1 { output } else { &scratch[stage % 2] };
        let read = |at: usize| {
            both(|part| source[part].reshape([rows, 2, half, stride])?.slice(1, at..at + 1))
        };
        let write = |at: usize| {
            both(|part| {
                target[part]
                    .reshape([rows, half, 2, stride])?
                    .permute([0, 2, 1, 3])?
                    .slice(1, at..at + 1)
            })
        };
        let w = both(|part| twiddles[part].step([1, 1, 1, stride])?.permute([0, 1, 3, 2]))?;
        let (a, b, sums, differences) = (read(0)?, read(1)?, write(0)?, write(1)?);
        let inputs = [&a[0], &a[1], &b[0], &b[1], &w[0], &w[1]];
        let outputs = [&sums[0], &sums[1], &differences[0], &differences[1]];
        map_many(epu, inputs, outputs, |[a_re, a_im, b_re, b_im, cosine, sine]| {
            let [re, im] = rotate([&(&a_re - &b_re), &(&a_im - &b_im)], [&cosine, &sine], halve);
            let scaled =
                |sum: Var| if halve == 1 { sum.mul_shift(1, 1, Rounding::HalfEven) } else { sum };
            [scaled(a_re + b_re), scaled(a_im + b_im), re, im]
        })?;
        source = target.clone();
    }
    Ok(())
}

fn direct(
    epu: &Epu,
    input: &Complex<Tensor<i32>>,
    output: &Complex<Tensor<i32>>,
    direction: Direction,
) -> Result<()> {
    let [.., rows, len] = input[0].shape();
    let twiddles = both(|_| epu.allocate([1, 1, 1, len]))?;
    fill_twiddles(epu, &twiddles.each_ref().map(Ocm::anywhere), len, direction)?;
    let row_bytes = len * input.iter().chain(output).map(staged_bytes).sum::<usize>();
    let at_once = (buffer_target(epu, rows * row_bytes) / row_bytes.max(1)).clamp(1, rows);
    let mut inlets = [(); 2].map(|()| Inlet::new(epu, at_once * len));
    let mut outlets = [(); 2].map(|()| Outlet::new(epu, at_once * len));
    let shift = if direction == Direction::Forward { 30 + len.ilog2() } else { 0 };
    let scale = if shift > 0 { ((1 << shift) + len / 2) / len } else { 1 };
    let request = |rows: &std::ops::Range<usize>| {
        both(|part| inlets[part].request(&input[part].slice(2, rows.clone())?))
    };
    pipeline(pieces(rows, at_once), request, |rows, source| {
        let parts = both(|part| output[part].slice(2, rows.clone()))?;
        let targets = both(|part| outlets[part].open(&parts[part]))?;
        for run in epu.runs(parts[0].len()) {
            for (sum, target) in sum_terms(epu, &source, &twiddles, run)?.iter().zip(&targets) {
                epu.write_run(
                    target,
                    run,
                    &sum.mul_shift(scale as i32, shift as i32, Rounding::HalfEven),
                )?;
            }
        }
        both(|part| outlets[part].close(&targets[part], &parts[part])).map(drop)
    })
}

/// The defining sum, for the outputs of one run.
fn sum_terms(
    epu: &Epu,
    source: &Complex<Ocm<i32>>,
    twiddles: &Complex<Ocm<i32>>,
    run: Run,
) -> Result<Complex<crate::Accumulator>> {
    let shape @ [.., len] = source[0].shape();
    let frequency = (epu.core_index() + (run.places().start % len) as i32) % len as i32;
    let mut phase = epu.splat(0);
    let mut sums = [epu.wide_accumulator(), epu.wide_accumulator()];
    let fetch = |&term: &usize| {
        let value = both(|part| {
            epu.fetch_run(&source[part].slice(3, term..term + 1)?.expand(shape)?, run, 0)
        })?;
        let twiddle = both(|part| epu.gather(&twiddles[part], &phase))?;
        let next = &phase + &frequency;
        phase = next.lt(len as i32).select(&next, &next - len as i32);
        Ok((value, twiddle))
    };
    pipeline(0..len, fetch, |_, (value, twiddle)| {
        let term = rotate(value.each_ref(), twiddle.each_ref(), 0);
        sums.iter_mut().zip(term).for_each(|(sum, part)| sum.add(part));
        Ok(())
    })?;
    Ok(sums)
}
