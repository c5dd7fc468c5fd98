//! The systems that the study solves. They use no library function but the square root, so they
//! have the same bits on every host.

use super::{MAX_WIDTH, NamedMatrix};

/// A x = b, with A stored whole.
#[derive(Clone)]
pub(super) struct System {
    pub order: usize,
    pub a: Vec<f64>,
    pub b: Vec<f64>,
}

/// The usual ways to make a random positive definite matrix from a random square one, G.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Generator {
    /// Its typical condition number grows as the square of the width, with a long tail.
    Gram,
    /// A Wishart matrix, whose condition number is distributed much as `Gram`'s is.
    Normal,
    /// The entries' mean adds one large eigenvalue, so the condition number grows as the cube.
    Positive,
    /// The identity lifts the smallest eigenvalue, which takes away the tail.
    PositiveShifted,
    /// Its condition number stays under 3 or so at every width.
    Shifted,
}

impl Generator {
    /// The first is the one whose systems are timed.
    pub const ALL: [Self; 5] =
        [Self::Gram, Self::Normal, Self::Positive, Self::PositiveShifted, Self::Shifted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gram => "gram",
            Self::Normal => "normal",
            Self::Positive => "positive",
            Self::PositiveShifted => "positive-shifted",
            Self::Shifted => "shifted",
        }
    }

    /// The matrix, and the entries of G.
    pub fn recipe(self) -> [&'static str; 2] {
        match self {
            Self::Gram => ["G Gᵀ", "uniform in [-1, 1)"],
            Self::Normal => ["G Gᵀ", "close to standard normal"],
            Self::Positive => ["G Gᵀ", "uniform in [0, 1)"],
            Self::PositiveShifted => ["G Gᵀ + I", "uniform in [0, 1)"],
            Self::Shifted => ["G Gᵀ + n I", "uniform in [-1, 1)"],
        }
    }

    fn entry(self, random: &mut SplitMix) -> f64 {
        match self {
            Self::Gram | Self::Shifted => random.signed_unit(),
            // The sum of twelve uniform numbers, which needs no logarithm.
            Self::Normal => (0..12).map(|_| random.signed_unit()).sum::<f64>() / 2.0,
            Self::Positive | Self::PositiveShifted => (random.signed_unit() + 1.0) / 2.0,
        }
    }

    fn shift(self, order: usize) -> f64 {
        match self {
            Self::Gram | Self::Normal | Self::Positive => 0.0,
            Self::PositiveShifted => 1.0,
            Self::Shifted => order as f64,
        }
    }

    /// System number `index` of the sequence that `seed` starts. Its b is A times a random x.
    pub fn system(self, seed: u64, index: usize) -> System {
        let n = width_of(index);
        let mut random = SplitMix(SplitMix(SplitMix(seed).next() ^ index as u64).next());
        let g: Vec<f64> = (0..n * n).map(|_| self.entry(&mut random)).collect();
        let mut a = vec![0.0; n * n];
        for column in 0..n {
            let below = &mut a[column * n + column..(column + 1) * n];
            for g in g.chunks(n) {
                below.iter_mut().zip(&g[column..]).for_each(|(sum, x)| *sum += x * g[column]);
            }
            below[0] += self.shift(n);
            (column + 1..n).for_each(|row| a[row * n + column] = a[column * n + row]);
        }
        let x: Vec<f64> = (0..n).map(|_| random.signed_unit()).collect();
        let b = a.chunks(n).map(|row| row.iter().zip(&x).map(|(a, x)| a * x).sum()).collect();
        System { order: n, a, b }
    }
}

pub(super) fn width_of(index: usize) -> usize {
    1 + index % MAX_WIDTH
}

/// Steele, Lea and Flood's SplitMix64. It is spelled out so that no upgrade can change the study.
struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn signed_unit(&mut self) -> f64 {
        (self.next() >> 11) as f64 * f64::EPSILON - 1.0
    }
}

impl From<&NamedMatrix> for System {
    fn from(matrix: &NamedMatrix) -> Self {
        let b = matrix.values.chunks(matrix.order.max(1)).map(|row| row.iter().sum()).collect();
        Self { order: matrix.order, a: matrix.values.clone(), b }
    }
}

pub(super) const BRIDGE_NAME: &str = "truss bridge";
const PANELS: usize = 37;
const PANEL_METRES: f64 = 4.0;
const HEIGHT_METRES: f64 = 5.0;
/// Young's modulus of steel times a bar's section, in newtons.
const CHORD_STIFFNESS: f64 = 200e9 * 0.020;
const WEB_STIFFNESS: f64 = 200e9 * 0.005;
const DECK_LOAD_NEWTONS: f64 = 100e3;

/// The stiffness matrix and load of a plane Pratt truss with pinned joints: 37 panels, a hinge at
/// one end, a roller at the other, and a load on every deck joint. It has 149 unknowns.
pub(super) fn bridge() -> System {
    let (deck, top) = (|at: usize| 2 * at, |at: usize| 2 * at + 1);
    let mut bars: Vec<_> = (0..=PANELS).map(|at| (deck(at), top(at), WEB_STIFFNESS)).collect();
    for at in 0..PANELS {
        bars.push((deck(at), deck(at + 1), CHORD_STIFFNESS));
        bars.push((top(at), top(at + 1), CHORD_STIFFNESS));
        let (upper, lower) = if 2 * at < PANELS { (at, at + 1) } else { (at + 1, at) };
        bars.push((top(upper), deck(lower), WEB_STIFFNESS));
    }
    // Joint j moves by freedoms 2j, along the bridge, and 2j + 1, upwards.
    let held = [2 * deck(0), 2 * deck(0) + 1, 2 * deck(PANELS) + 1];
    let free: Vec<usize> = (0..4 * (PANELS + 1)).filter(|at| !held.contains(at)).collect();
    let n = free.len();
    let position =
        |joint: usize| [(joint / 2) as f64 * PANEL_METRES, (joint % 2) as f64 * HEIGHT_METRES];
    let mut a = vec![0.0; n * n];
    for (from, to, stiffness) in bars {
        let [dx, dy] = [0, 1].map(|axis| position(to)[axis] - position(from)[axis]);
        let length = (dx * dx + dy * dy).sqrt();
        // How much each freedom lengthens the bar.
        let stretch = [(2 * from, -dx), (2 * from + 1, -dy), (2 * to, dx), (2 * to + 1, dy)]
            .map(|(freedom, run)| Some((free.binary_search(&freedom).ok()?, run / length)));
        for (row, first) in stretch.into_iter().flatten() {
            for (column, second) in stretch.into_iter().flatten() {
                a[column * n + row] += stiffness / length * (first * second);
            }
        }
    }
    let load = |freedom: &usize| if freedom % 4 == 1 { -DECK_LOAD_NEWTONS } else { 0.0 };
    System { order: n, a, b: free.iter().map(load).collect() }
}

#[cfg(test)]
mod tests {
    use corefield_refine::{Options, Symmetric, solve};

    use super::*;

    #[test]
    fn splitmix_gives_its_published_first_value() {
        assert_eq!(SplitMix(0).next(), 0xe220_a839_7b1d_cdaf);
    }

    /// Beam theory: 5 w L⁴ / (384 E I) at midspan. The web's shear adds a few per cent.
    #[test]
    fn the_bridge_sags_like_a_beam() {
        let System { order, a, b } = bridge();
        let x = solve(Symmetric::new(&a, order).unwrap(), &b, &Options::default()).unwrap().x;
        let (span, weight) = (PANELS as f64 * PANEL_METRES, DECK_LOAD_NEWTONS / PANEL_METRES);
        let rigidity = CHORD_STIFFNESS * HEIGHT_METRES * HEIGHT_METRES / 2.0;
        let ratio =
            -x.into_iter().fold(0.0, f64::min) / (5.0 * weight * span.powi(4) / 384.0 / rigidity);
        assert_eq!(order, 149);
        assert!((1.0..1.1).contains(&ratio), "{ratio}");
    }
}
