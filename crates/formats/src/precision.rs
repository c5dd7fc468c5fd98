//! How precisely a file holds its numbers.

/// What rounding has done to the entries of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Precision {
    /// The machine epsilon of the type that holds them. Text counts as fp64.
    pub epsilon: f64,
    /// How far rounding alone can move a(i,j) and a(j,i) apart, as a fraction of
    /// √(a(i,i) · a(j,j)). A product such as XᵀWX rounds its two triangles differently, and often.
    pub symmetry_tolerance: f64,
}

/// For float64 and for integers.
pub const DOUBLE: Precision = Precision { epsilon: f64::EPSILON, symmetry_tolerance: 1e-12 };
/// For float32: about 80 units in the last place.
pub const SINGLE: Precision = Precision { epsilon: f32::EPSILON as f64, symmetry_tolerance: 1e-5 };
/// For float16, whose sums are formed in float32: 4 units in the last place.
pub const HALF: Precision = Precision { epsilon: 1.0 / 1024.0, symmetry_tolerance: 4e-3 };

/// Numbers with fewer digits were typed, and are exact.
const FEWEST_ROUNDED_DIGITS: i32 = 6;
/// The digits that identify any float32.
const SINGLE_DIGITS: i32 = 9;
const SAMPLE: usize = 1000;

/// For numbers that were read from text, by the digits that they have.
pub fn of_text(values: &[f64]) -> Precision {
    let sample = values.iter().copied().filter(|value| value.is_normal()).take(SAMPLE);
    let mut digits: Vec<i32> = sample.clone().map(significant_digits).collect();
    digits.sort_unstable();
    let (Some(FEWEST_ROUNDED_DIGITS..), Some(&most)) =
        (digits.get(digits.len() / 2), digits.last())
    else {
        return DOUBLE;
    };
    let last_place = 10_f64.powi(1 - most);
    let is_single =
        |value: f64| (value - f64::from(value as f32)).abs() <= last_place * value.abs();
    let was_single = most <= SINGLE_DIGITS || sample.into_iter().all(is_single);
    let least = if was_single { SINGLE } else { DOUBLE }.symmetry_tolerance;
    Precision { symmetry_tolerance: least.max(2.0 * last_place), ..DOUBLE }
}

fn significant_digits(value: f64) -> i32 {
    let text = format!("{value:e}");
    text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count() as i32
}
