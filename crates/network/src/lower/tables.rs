//! Curves as tables in the register file.
//!
//! An 8-bit input looks its answer up. A 16-bit input searches for its place among up to 256
//! straight pieces, which are short where the curve bends. Neither costs cycles that depend on
//! the data.

use crate::{
    curve::Curve,
    format::{Format, Storage},
    program::{Opcode, Program, Term},
};

const MOST_PIECES: usize = 256;
const SLOPE_BITS: u32 = 14;
/// Over a longer piece the rounding of its slope would add up to more than a quarter of a step.
const LONGEST_PIECE: usize = 1 << (SLOPE_BITS - 1);

#[derive(Clone, Copy)]
struct Piece {
    start: usize,
    height: f64,
    slope: f64,
}

/// Covers `heights` with straight pieces that stay within `tolerance`, each as long as it can be.
fn fit(heights: &[f64], tolerance: f64) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < heights.len() {
        let height = heights[start].round();
        let (mut least, mut most, mut length) = (-f64::MAX, f64::MAX, 1);
        for &next in heights[start + 1..].iter().take(LONGEST_PIECE) {
            let (rise, per_step) = (next - height, 1.0 / length as f64);
            let lower = least.max((rise - tolerance) * per_step);
            let upper = most.min((rise + tolerance) * per_step);
            if lower > upper {
                break;
            }
            (least, most, length) = (lower, upper, length + 1);
        }
        pieces.push(Piece { start, height, slope: (least + most) / 2.0 });
        if pieces.len() > MOST_PIECES {
            return None;
        }
        start += length;
    }
    Some(pieces)
}

impl Program {
    /// The code in format `to` of `curve` at `code`, which has at most 16 bits.
    pub(super) fn curve(&mut self, curve: &Curve, code: Term, from: Format, to: Format) -> Term {
        let ((first, last), (low, high)) = (from.storage.limits(), to.storage.limits());
        let arguments: Vec<f32> = (first..=last).map(|code| from.value(code) as f32).collect();
        let values = curve.values(&arguments).into_iter().map(f64::from);
        let position = self.apply(Opcode::Sub, code, first);
        if from.storage == Storage::I8 {
            let table = self.table(values.map(|value| to.code(value)).collect());
            return self.push(table, &[position]);
        }
        let height = |value: f64| {
            let steps = if value.is_nan() { 0.0 } else { value / to.scale };
            (steps + f64::from(to.zero)).clamp(low.into(), high.into())
        };
        let heights: Vec<f64> = values.map(height).collect();
        let mut tolerances = std::iter::successors(Some(0.6), |tolerance| Some(tolerance * 1.5));
        let mut pieces = tolerances.find_map(|limit| fit(&heights, limit)).unwrap_or_default();
        let unreachable = Piece { start: heights.len(), height: 0.0, slope: 0.0 };
        pieces.resize(pieces.len().next_power_of_two(), unreachable);

        let mut column = |entry: fn(&Piece) -> f64| {
            self.table(pieces.iter().map(|piece| entry(piece).round() as i32).collect())
        };
        let (starts, heights) = (column(|piece| piece.start as f64), column(|piece| piece.height));
        let slopes = column(|piece| piece.slope * f64::from(1 << SLOPE_BITS));
        let mut piece = Term::Number(0);
        for bit in (0..pieces.len().ilog2()).rev() {
            let candidate = self.apply(Opcode::Add, piece, 1 << bit);
            let start = self.push(starts, &[candidate]);
            piece = self.push(Opcode::IfLess, &[position, start, piece, candidate]);
        }
        let [start, height, slope] =
            [starts, heights, slopes].map(|table| self.push(table, &[piece]));
        let along = self.apply(Opcode::Sub, position, start);
        let rise = self.apply(Opcode::MulShift(SLOPE_BITS), along, slope);
        let sum = self.apply(Opcode::Add, height, rise);
        self.clamp(sum, low, high)
    }
}
