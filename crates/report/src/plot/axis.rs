//! Axes and their ticks.

use super::Series;

/// One axis: its title, its ends and its ticks.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) title: String,
    low: f64,
    pub(super) high: f64,
    is_log: bool,
    ticks: Option<Vec<(f64, String)>>,
}

impl Axis {
    /// From 0 to `high`.
    pub fn linear(title: &str, high: f64) -> Self {
        Self::between(title, 0.0, high)
    }

    /// A linear axis from `low` to `high`.
    pub fn between(title: &str, low: f64, high: f64) -> Self {
        let high = if high > low { high } else { low + low.abs().max(1.0) };
        Self { title: title.to_owned(), low, high, is_log: false, ticks: None }
    }

    /// A logarithmic axis, whose ends are positive.
    pub fn log(title: &str, low: f64, high: f64) -> Self {
        Self { is_log: true, ..Self::between(title, low, high) }
    }

    /// From 0 to a little above the greatest value of `series`.
    pub fn around(title: &str, series: &[Series]) -> Self {
        let values = series.iter().flat_map(|series| &series.points).map(|&(_, y)| y);
        Self::linear(title, 1.05 * values.filter(|y| y.is_finite()).fold(0.0, f64::max))
    }

    /// An axis that holds `values` with a margin: logarithmic if they are positive and span more
    /// than a factor of 20.
    pub fn fitted(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let ends = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        if low > 0.0 && high > 20.0 * low {
            let margin = (high / low).powf(0.05);
            return Self::log(title, low / margin, high * margin);
        }
        let span = [high - low, high.abs()].into_iter().find(|span| span.is_normal());
        let margin = 0.05 * span.unwrap_or(1.0);
        Self::between(title, low - margin, high + margin)
    }

    /// The same, with these ticks and labels.
    #[must_use]
    pub fn with_ticks(self, ticks: Vec<(f64, String)>) -> Self {
        Self { ticks: Some(ticks), ..self }
    }

    /// Where `value` lies between the pixels `from` and `to`.
    pub(super) fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let scale = |value: f64| if self.is_log { value.log10() } else { value };
        let part = scale(value.max(self.low).min(self.high)) - scale(self.low);
        from + (to - from) * part / (scale(self.high) - scale(self.low))
    }

    pub(super) fn ticks(&self) -> Vec<(f64, String)> {
        self.ticks.clone().unwrap_or_else(|| {
            let values = if self.is_log { self.log_ticks() } else { self.linear_ticks() };
            let (low, high) =
                (self.low - 1e-9 * self.low.abs(), self.high + 1e-9 * self.high.abs());
            let inside = values.into_iter().filter(|value| (low..=high).contains(value));
            inside.map(|value| (value, label(value))).collect()
        })
    }

    fn log_ticks(&self) -> Vec<f64> {
        let [first, last] = [self.low, self.high].map(|end| end.log10().clamp(-320.0, 320.0));
        let factors: &[f64] = if last - first <= 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let stride = ((last - first) / 8.0).ceil().max(1.0) as i32;
        let powers = (first.floor() as i32..=last.ceil() as i32).filter(|p| p % stride == 0);
        powers.flat_map(|power| factors.iter().map(move |f| f * 10_f64.powi(power))).collect()
    }

    fn linear_ticks(&self) -> Vec<f64> {
        let span = self.high - self.low;
        let unit = 10_f64.powf((span / 7.0).log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * unit);
        let step = steps.into_iter().find(|step| span / step <= 8.0).unwrap_or(span);
        (0..=9).map(|count| ((self.low / step).floor() + f64::from(count)) * step).collect()
    }
}

/// A number without the noise of its last bits, and with an exponent if it is very large or small.
fn label(value: f64) -> String {
    let rounded: f64 = format!("{value:.9e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        1e-3..1e5 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_inside() {
        let labels = |axis: Axis| axis.ticks().into_iter().map(|tick| tick.1).collect::<Vec<_>>();
        assert_eq!(
            labels(Axis::between("", -0.25, 0.35)),
            ["-0.2", "-0.1", "0", "0.1", "0.2", "0.3"]
        );
        assert_eq!(labels(Axis::log("", 1.0, 20.0)), ["1", "2", "5", "10", "20"]);
        assert_eq!(
            labels(Axis::log("", 1e-6, 1e6)),
            ["1e-6", "1e-4", "0.01", "1", "100", "10000", "1e6"]
        );
    }
}
