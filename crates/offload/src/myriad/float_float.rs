//! The residual on the SHAVEs, in float-float arithmetic.
//!
//! Two fp32 terms hold 48 bits, which is short of the 53 that the backward-error limit needs, so
//! every number here has three. DMA brings A as it lies in DDR, and the SHAVE cuts each entry's bit
//! pattern into three fp32 terms with integer operations; it does no fp64 arithmetic. The LEON cuts
//! x, and at the end subtracts the three terms of each sum from b, so its work is linear in n.
//!
//! Of the nine products of terms, the three above 2⁻⁴⁸ are made exact by TwoProduct and added by
//! TwoSum. The three near 2⁻⁴⁸ are added plainly, and the rest are dropped. A is scaled, so nothing
//! overflows, and only entries below about 2⁻⁷⁸ of the diagonal lose digits.

use std::array;

use corefield_myriad::{Buffer, F32x4, Fault, Leon, Myriad, Reg, Shave, Transfer, kernels::Tier};

use super::system::System;

/// A band of rows is a multiple of what the scheduled tier takes at once: three vectors.
const BAND_STEP: usize = 12;
const MAX_BAND: usize = 2 * BAND_STEP;
const BLOCK_COLUMNS: usize = 32;
/// An element of x is stored as its three terms and a zero: one vector.
const X_WORDS: usize = 4;

/// The CMX that each SHAVE needs: two blocks of A, two of x, and the sums.
pub(super) const LOCAL_BYTES: usize =
    4 * (2 * BLOCK_COLUMNS * (2 * MAX_BAND + X_WORDS) + 3 * MAX_BAND);

/// The terms of x and of A x, in DDR.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    x: Buffer<f32>,
    /// All the first terms, then all the second, then all the third.
    sums: Buffer<f32>,
}

impl Terms {
    pub fn allocate(chip: &mut Myriad, order: usize) -> Result<Self, Fault> {
        Ok(Self { x: chip.ddr(X_WORDS * order)?, sums: chip.ddr(3 * order)? })
    }

    /// On the LEON: cuts each element of x into three terms.
    pub fn cut(self, leon: &mut Leon, system: &System) {
        for at in 0..system.order {
            let mut rest = leon.load(system.x, at);
            for term in 0..3 {
                let part = leon.narrow(rest);
                leon.store(self.x, X_WORDS * at + term, part);
                if term < 2 {
                    let part = leon.widen(part);
                    rest = leon.sub(rest, part);
                }
            }
            leon.loop_back();
        }
    }

    /// Forms A x on all the SHAVEs, a band of rows at a time.
    pub async fn multiply(self, leon: &mut Leon, system: &System, tier: Tier) {
        let share = system.order.div_ceil(leon.shave_count());
        let band = share.next_multiple_of(BAND_STEP).min(MAX_BAND);
        let (mut tasks, a, n) = (Vec::new(), system.whole_matrix(), system.order);
        for index in 0..leon.shave_count().min(system.order.div_ceil(band)) {
            tasks.push(leon.spawn(index, async move |shave| {
                self.multiply_bands(shave, (a, n), tier, band).await;
            }));
            leon.loop_back();
        }
        for task in tasks {
            leon.join(task).await;
            leon.loop_back();
        }
    }

    /// On the LEON: `r = b - A x`, taking the largest term first so that it cancels exactly.
    pub fn subtract(self, leon: &mut Leon, system: &System) {
        for row in 0..system.order {
            let mut rest = leon.load(system.b, row);
            for term in 0..3 {
                let part = leon.load(self.sums, term * system.order + row);
                let part = leon.widen(part);
                rest = leon.sub(rest, part);
            }
            leon.store(system.r, row, rest);
            leon.loop_back();
        }
    }

    async fn multiply_bands(
        self,
        shave: &mut Shave,
        (a, n): (Buffer<f64>, usize),
        tier: Tier,
        band: usize,
    ) {
        let words = a.cast::<u32>();
        let sums = shave.alloc::<f32>(3 * MAX_BAND);
        let sets = [(); 2].map(|()| {
            (shave.alloc(2 * MAX_BAND * BLOCK_COLUMNS), shave.alloc(X_WORDS * BLOCK_COLUMNS))
        });
        for top in (shave.index() * band..n).step_by(shave.shave_count() * band) {
            let rows = band.min(n - top);
            let block = |left: usize| {
                let (a, x) = sets[left / BLOCK_COLUMNS % 2];
                Block { a, x, sums, rows, columns: BLOCK_COLUMNS.min(n - left) }
            };
            let fetch = |shave: &mut Shave, left: usize| {
                let Block { a, x, columns, .. } = (left < n).then(|| block(left))?;
                let entries = words.rows(2 * (left * n + top), 2 * rows, columns, 2 * n);
                let transfer = Transfer::new(entries, a.rows(0, 2 * rows, columns, 2 * MAX_BAND))
                    .then(self.x.slice(X_WORDS * left..X_WORDS * (left + columns)), x);
                Some(shave.start(transfer))
            };
            let (mut left, mut arriving) = (0, fetch(shave, 0));
            (0..sums.len()).step_by(4).for_each(|at| shave.store(sums, at, F32x4::splat(0.0)));
            while let Some(ticket) = arriving {
                shave.wait(ticket).await;
                arriving = fetch(shave, left + BLOCK_COLUMNS);
                match tier {
                    Tier::Naive => block(left).accumulate::<1, 1>(shave),
                    Tier::Intrinsics => block(left).accumulate::<4, 1>(shave),
                    Tier::Scheduled => block(left).accumulate::<4, 3>(shave),
                }
                left += BLOCK_COLUMNS;
            }
            shave.copy(sums.rows(0, rows, 3, MAX_BAND), self.sums.rows(top, rows, 3, n)).await;
        }
    }
}

/// A block of A in CMX, with its part of x and the sums of its rows.
#[derive(Clone, Copy)]
struct Block {
    a: Buffer<u32>,
    x: Buffer<f32>,
    sums: Buffer<f32>,
    rows: usize,
    columns: usize,
}

/// `W` registers of `N` rows each. Every step is taken for all `W` before the next, so that each
/// fills the cycles in which the others wait for results.
type Strips<T, const N: usize, const W: usize> = [Reg<T, N>; W];

/// Applies one operation to each strip: `each!(w => shave.add(a[w], b[w]))`.
///
/// The strips are spelled out, because the compiler would keep a loop's arrays in memory.
macro_rules! each {
    ($strip:ident => $operation:expr) => {{
        const { assert!(W <= 3) };
        let mut results = [Reg::splat(Default::default()); W];
        each!(results[$strip in 0 1 2] = $operation);
        results
    }};
    ($results:ident[$strip:ident in $($number:literal)*] = $operation:expr) => {$(
        if const { $number < W } {
            let $strip = const { $number % W };
            $results[$strip] = $operation;
        }
    )*};
}

/// A number, and its upper and lower 12 bits, whose products are exact in fp32.
#[derive(Clone, Copy)]
struct Halved<R> {
    whole: R,
    high: R,
    low: R,
}

impl Block {
    /// `sums += a · x`. With more than one strip the loop is a hardware one.
    fn accumulate<const N: usize, const W: usize>(self, shave: &mut Shave) {
        shave.within_registers(
            #[inline(always)]
            move |shave| self.accumulate_strips::<N, W>(shave),
        );
    }

    #[inline(always)]
    fn accumulate_strips<const N: usize, const W: usize>(self, shave: &mut Shave) {
        for top in (0..self.rows).step_by(N * W) {
            let at = |term: usize, strip: usize| term * MAX_BAND + top + strip * N;
            let mut sums: [Strips<f32, N, W>; 3] = [[Reg::splat(0.0); W]; 3];
            for (term, strips) in sums.iter_mut().enumerate() {
                *strips = each!(w => shave.load(self.sums, at(term, w)));
            }
            for column in 0..self.columns {
                let start = 2 * (column * MAX_BAND + top);
                let first = each!(w => shave.load(self.a, start + 2 * w * N));
                let second = each!(w => shave.load(self.a, start + (2 * w + 1) * N));
                let x = load_terms::<N>(shave, self.x, X_WORDS * column);
                let a = cut_entries(shave, first, second);
                add_products(shave, &mut sums, a, x);
                if W == 1 {
                    shave.loop_back();
                }
            }
            for (term, strips) in sums.into_iter().enumerate() {
                for (strip, sum) in strips.into_iter().enumerate() {
                    shave.store(self.sums, at(term, strip), sum);
                }
            }
            shave.loop_back();
        }
    }
}

/// The three terms of one element of x, each in every lane.
#[inline(always)]
fn load_terms<const N: usize>(
    shave: &mut Shave,
    x: Buffer<f32>,
    at: usize,
) -> [Halved<Reg<f32, N>>; 3] {
    let spread = |Halved { whole, high, low }: Halved<[Reg<f32, N>; 1]>, lane| Halved {
        whole: whole[0].broadcast(lane),
        high: high[0].broadcast(lane),
        low: low[0].broadcast(lane),
    };
    if N == 1 {
        let terms: [Reg<f32, N>; 3] = array::from_fn(|term| shave.load(x, at + term));
        return terms.map(|term| spread(halve(shave, [term]), 0));
    }
    let terms = shave.load(x, at);
    let terms = halve(shave, [terms]);
    [spread(terms, 0), spread(terms, 1), spread(terms, 2)]
}

/// Cuts the bit patterns of fp64 entries into fp32 terms of 24, 24 and 5 bits.
#[inline(always)]
fn cut_entries<const N: usize, const W: usize>(
    shave: &mut Shave,
    first: Strips<u32, N, W>,
    second: Strips<u32, N, W>,
) -> [Strips<f32, N, W>; 3] {
    /// The difference between the exponent biases of fp64 and fp32, in place in the upper word.
    const REBIAS: u32 = (1023 - 127) << 20;
    const UPPER_WORD: usize = cfg!(target_endian = "little") as usize;
    let mask = Reg::splat;
    let picks = |word: usize| array::from_fn::<_, N, _>(|lane| 2 * lane + word);
    let upper = each!(w => shave.shuffle(first[w], second[w], picks(UPPER_WORD)));
    let lower = each!(w => shave.shuffle(first[w], second[w], picks(1 - UPPER_WORD)));

    // `unit` is the entry without its fraction: a signed power of two, or zero if that is too small.
    let exponent = each!(w => shave.and(upper[w], mask(0x7ff0_0000)));
    let exponent = each!(w => shave.max(exponent[w], mask(REBIAS)));
    let exponent = each!(w => shave.sub(exponent[w], mask(REBIAS)));
    let exponent = each!(w => shave.shl(exponent[w], 3));
    let sign = each!(w => shave.and(upper[w], mask(0x8000_0000)));
    let unit = each!(w => shave.or(sign[w], exponent[w]));

    let fraction = each!(w => shave.and(upper[w], mask(0x000f_ffff)));
    let fraction = each!(w => shave.shl(fraction[w], 3));
    let last_three = each!(w => shave.shr(lower[w], 29));
    let leading = each!(w => shave.or(unit[w], fraction[w]));
    let leading = each!(w => shave.or(leading[w], last_three[w]).reinterpret());

    let unit: Strips<f32, N, W> =
        each!(w => shave.mul(unit[w].reinterpret(), Reg::splat(f64::EPSILON as f32)));
    let middle = each!(w => shave.and(lower[w], mask(0x1fff_ffe0)));
    let trailing = each!(w => shave.and(lower[w], mask(0x0000_001f)));
    let middle = each!(w => shave.convert(middle[w]));
    let trailing = each!(w => shave.convert(trailing[w]));
    [
        leading,
        each!(w => shave.mul(middle[w], unit[w])),
        each!(w => shave.mul(trailing[w], unit[w])),
    ]
}

/// Adds `a · x` to `sums`, all three of three terms.
#[inline(always)]
fn add_products<const N: usize, const W: usize>(
    shave: &mut Shave,
    [large, medium, small]: &mut [Strips<f32, N, W>; 3],
    a: [Strips<f32, N, W>; 3],
    x: [Halved<Reg<f32, N>>; 3],
) {
    for term in 0..3 {
        *small = each!(w => shave.add_product(small[w], a[term][w], x[2 - term].whole));
    }
    // Each term is halved only when its turn has come, so that three strips fit the registers.
    let second = halve(shave, a[1]);
    add_medium_product(shave, medium, small, second, x[0]);
    let first = halve(shave, a[0]);
    add_medium_product(shave, medium, small, first, x[1]);
    let (product, excess) = two_product(shave, first, x[0]);
    carry::<true, N, W>(shave, medium, small, excess);
    let error = two_sum::<false, N, W>(shave, large, product);
    carry::<false, N, W>(shave, medium, small, error);
}

/// Adds a product of about 2⁻²⁴ of the whole to the second and third terms of the sums.
#[inline(always)]
fn add_medium_product<const N: usize, const W: usize>(
    shave: &mut Shave,
    medium: &mut Strips<f32, N, W>,
    small: &mut Strips<f32, N, W>,
    a: Halved<Strips<f32, N, W>>,
    x: Halved<Reg<f32, N>>,
) {
    let (product, excess) = two_product(shave, a, x);
    *small = each!(w => shave.sub(small[w], excess[w]));
    carry::<false, N, W>(shave, medium, small, product);
}

/// Adds `value` to `sum`, or subtracts it, and adds the rounding error to `errors`.
#[inline(always)]
fn carry<const SUBTRACT: bool, const N: usize, const W: usize>(
    shave: &mut Shave,
    sum: &mut Strips<f32, N, W>,
    errors: &mut Strips<f32, N, W>,
    value: Strips<f32, N, W>,
) {
    let error = two_sum::<SUBTRACT, N, W>(shave, sum, value);
    *errors = each!(w => shave.add(errors[w], error[w]));
}

/// Knuth's TwoSum: adds `value` to `sum`, or subtracts it, and gives exactly what rounding lost.
#[inline(always)]
fn two_sum<const SUBTRACT: bool, const N: usize, const W: usize>(
    shave: &mut Shave,
    sum: &mut Strips<f32, N, W>,
    value: Strips<f32, N, W>,
) -> Strips<f32, N, W> {
    let combine = |shave: &mut Shave, subtract, a, b| {
        if subtract { shave.sub(a, b) } else { shave.add(a, b) }
    };
    let old = *sum;
    *sum = each!(w => combine(shave, SUBTRACT, old[w], value[w]));
    let change = each!(w => shave.sub(sum[w], old[w]));
    let overshoot = each!(w => combine(shave, !SUBTRACT, change[w], value[w]));
    let restored = each!(w => shave.sub(sum[w], change[w]));
    let missing = each!(w => shave.sub(old[w], restored[w]));
    each!(w => shave.sub(missing[w], overshoot[w]))
}

/// Splits by masking bits, which unlike Veltkamp's method cannot overflow. A fused multiply-add
/// needs no halves.
#[inline(always)]
fn halve<const N: usize, const W: usize>(
    shave: &mut Shave,
    whole: Strips<f32, N, W>,
) -> Halved<Strips<f32, N, W>> {
    if shave.is_fused() {
        return Halved { whole, high: whole, low: whole };
    }
    let mask = Reg::<u32, N>::splat(0xffff_f000);
    let high = each!(w => shave.and(whole[w].reinterpret(), mask).reinterpret());
    Halved { whole, high, low: each!(w => shave.sub(whole[w], high[w])) }
}

/// Dekker's TwoProduct: the rounded product, and exactly by how much it exceeds the true one.
#[inline(always)]
fn two_product<const N: usize, const W: usize>(
    shave: &mut Shave,
    a: Halved<Strips<f32, N, W>>,
    x: Halved<Reg<f32, N>>,
) -> (Strips<f32, N, W>, Strips<f32, N, W>) {
    let product = each!(w => shave.mul(a.whole[w], x.whole));
    if shave.is_fused() {
        return (product, each!(w => shave.sub_product(product[w], a.whole[w], x.whole)));
    }
    let mut excess = product;
    for (a, x) in [(a.high, x.high), (a.high, x.low), (a.low, x.high), (a.low, x.low)] {
        excess = each!(w => shave.sub_product(excess[w], a[w], x));
    }
    (product, excess)
}
