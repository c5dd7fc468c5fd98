//! Plots as inline SVG. Their colours and fonts come from the page's style sheet.

use std::fmt::Write;

use super::table::escape;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 320.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// The style sheet has classes `c0` to `c6`.
const COLOURS: usize = 7;

/// One axis: its title, its ends and its ticks.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    title: &'static str,
    low: f64,
    high: f64,
    is_log: bool,
}

impl Axis {
    /// From 0 to `high`.
    pub fn linear(title: &'static str, high: f64) -> Self {
        Self { title, low: 0.0, high: if high > 0.0 { high } else { 1.0 }, is_log: false }
    }

    pub fn log(title: &'static str, low: f64, high: f64) -> Self {
        Self { title, low, high, is_log: true }
    }

    /// From 0 to a little above the greatest value of `series`.
    pub fn around(title: &'static str, series: &[Series]) -> Self {
        let values = series.iter().flat_map(|series| &series.points).map(|&(_, y)| y);
        Self::linear(title, 1.05 * values.filter(|y| y.is_finite()).fold(0.0, f64::max))
    }

    /// Where `value` lies between the pixels `from` and `to`.
    fn place(self, value: f64, from: f64, to: f64) -> f64 {
        let scale = |value: f64| if self.is_log { value.log10() } else { value };
        let part = scale(value.clamp(self.low, self.high)) - scale(self.low);
        from + (to - from) * part / (scale(self.high) - scale(self.low))
    }

    fn ticks(self) -> Vec<(f64, String)> {
        let inside =
            |(value, _): &(f64, String)| (self.low * 0.999..=self.high * 1.001).contains(value);
        if self.is_log && self.low >= 1.0 {
            let values = [1, 2, 3, 4, 6, 10, 20, 50, 100].into_iter();
            return values
                .map(|value| (f64::from(value), value.to_string()))
                .filter(inside)
                .collect();
        }
        if self.is_log {
            let powers = (-20..=0).step_by(2);
            return powers
                .map(|power| (10_f64.powi(power), format!("1e{power}")))
                .filter(inside)
                .collect();
        }
        let power = (self.high / 7.0).log10().floor();
        let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * 10_f64.powf(power));
        let step = steps.into_iter().find(|step| self.high / step <= 8.0).unwrap_or(self.high);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let values = (0..=8).map(|count| f64::from(count) * step);
        values.map(|value| (value, format!("{value:.decimals$}"))).filter(inside).collect()
    }
}

/// One line of a plot.
pub(super) struct Series {
    name: String,
    points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(name: impl ToString, points: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let points = points.into_iter().filter(|(_, y)| !y.is_nan());
        Self { name: name.to_string(), points: points.map(|(x, y)| (x as f64, y)).collect() }
    }
}

/// A line plot. `mark` is a level to draw across it, with its name.
pub(super) fn lines(
    title: &str,
    (x, y): (Axis, Axis),
    series: &[Series],
    mark: Option<(f64, &str)>,
) -> String {
    let mut svg = y_axis(y) + &x_axis(x, LEFT, BOTTOM);
    if let Some((level, name)) = mark {
        let at = y.place(level, BOTTOM, TOP);
        let _ = write!(
            svg,
            r#"<path class="mark" d="M{LEFT} {at:.1}H{RIGHT}"/><text x="{RIGHT}" y="{:.1}" text-anchor="end">{name}</text>"#,
            at - 5.0
        );
    }
    for (index, Series { name, points }) in series.iter().enumerate() {
        let pixel = |&(across, up): &(f64, f64)| {
            format!("{:.1},{:.1}", x.place(across, LEFT, RIGHT), y.place(up, BOTTOM, TOP))
        };
        let _ = write!(
            svg,
            r#"<polyline class="line c{}" points="{}"><title>{}</title></polyline>"#,
            index % COLOURS,
            points.iter().map(pixel).collect::<Vec<_>>().join(" "),
            escape(name)
        );
    }
    figure(title, HEIGHT, &svg, &legend(series.iter().map(|series| series.name.as_str())))
}

/// A map of `probability(x, y)` over whole numbers from 1, each cell reaching to the next.
pub(super) fn heat_map(
    title: &str,
    (x, y): (Axis, Axis),
    probability: impl Fn(usize, usize) -> f64,
) -> String {
    let mut svg = String::new();
    let last_row = y.high as usize - 1;
    for column in 1..=x.high as usize {
        let [left, right] = [column - 1, column].map(|at| x.place(at as f64, LEFT, RIGHT));
        let mut first = 1;
        // Equal cells above one another are drawn as one.
        for row in 1..=last_row {
            let value = probability(column, row);
            if row < last_row && probability(column, row + 1) == value {
                continue;
            }
            let [bottom, top] = [first, row + 1].map(|at| y.place(at as f64, BOTTOM, TOP));
            let _ = write!(
                svg,
                r#"<rect class="cell" x="{left:.2}" y="{top:.2}" width="{:.2}" height="{:.2}" fill="{}"><title>width {column}, {first} iterations: {value:.2}</title></rect>"#,
                // A little overlap leaves no seam between columns.
                right - left + 0.3,
                bottom - top,
                shade(value),
            );
            first = row + 1;
        }
    }
    let swatch =
        |value: f64| format!(r#"<span><i style="color:{}"></i>{value}</span>"#, shade(value));
    let key: String = [0.0, 0.5, 0.8, 0.9, 0.95, 1.0].map(swatch).concat();
    figure(title, HEIGHT, &(y_axis(y) + &x_axis(x, LEFT, BOTTOM) + &svg), &key)
}

/// From pale yellow to dark blue, with most of the range spent near 1, where the data lies.
fn shade(probability: f64) -> String {
    const STOPS: [[f64; 3]; 3] = [[255.0, 247.0, 200.0], [65.0, 182.0, 196.0], [18.0, 40.0, 110.0]];
    let along = 2.0 * (1.0 - (1.0 - probability).sqrt());
    let (from, to, part) =
        if along < 1.0 { (STOPS[0], STOPS[1], along) } else { (STOPS[1], STOPS[2], along - 1.0) };
    let [red, green, blue] = [0, 1, 2].map(|at| (from[at] + (to[at] - from[at]) * part) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Horizontal bars, each with a name and one length for each of `parts`.
pub(super) fn bars(
    title: &str,
    unit: &'static str,
    parts: &[&str],
    bars: &[(String, Vec<f64>)],
) -> String {
    const START: f64 = 150.0;
    let pitch = ((BOTTOM - TOP) / bars.len() as f64).clamp(16.0, 44.0);
    let bottom = TOP + pitch * bars.len() as f64;
    let longest = bars.iter().map(|(_, lengths)| lengths.iter().sum()).fold(0.0, f64::max);
    let axis = Axis::linear(unit, 1.14 * longest);
    let mut svg = x_axis(axis, START, bottom);
    for (index, (name, lengths)) in bars.iter().enumerate() {
        let (top, mut total) = (TOP + pitch * index as f64, 0.0);
        for (part, length) in lengths.iter().enumerate() {
            let [left, right] = [total, total + length].map(|at| axis.place(at, START, RIGHT));
            total += length;
            let _ = write!(
                svg,
                r#"<rect class="bar c{part}" x="{left:.1}" y="{:.1}" width="{:.1}" height="{:.1}"><title>{}: {length:.3}</title></rect>"#,
                top + 0.15 * pitch,
                right - left,
                0.7 * pitch,
                parts[part],
            );
        }
        let (middle, end) = (top + pitch / 2.0 + 4.0, axis.place(total, START, RIGHT) + 5.0);
        let _ = write!(
            svg,
            r#"<text x="{}" y="{middle:.1}" text-anchor="end">{}</text><text x="{end:.1}" y="{middle:.1}">{total:.2}</text>"#,
            START - 8.0,
            escape(name),
        );
    }
    figure(title, bottom + HEIGHT - BOTTOM, &svg, &legend(parts.iter().copied()))
}

fn x_axis(axis: Axis, left: f64, bottom: f64) -> String {
    let mut svg = String::new();
    for (value, label) in axis.ticks() {
        let at = axis.place(value, left, RIGHT);
        let _ = write!(
            svg,
            r#"<path class="grid" d="M{at:.1} {TOP}V{bottom:.1}"/><text x="{at:.1}" y="{:.1}" text-anchor="middle">{label}</text>"#,
            bottom + 16.0
        );
    }
    let (across, down) = ((left + RIGHT) / 2.0, bottom + 36.0);
    svg + &format!(r#"<text x="{across}" y="{down:.1}" text-anchor="middle">{}</text>"#, axis.title)
}

fn y_axis(axis: Axis) -> String {
    let mut svg = format!(
        r#"<text transform="translate(14 {}) rotate(-90)" text-anchor="middle">{}</text>"#,
        (TOP + BOTTOM) / 2.0,
        axis.title
    );
    for (value, label) in axis.ticks() {
        let at = axis.place(value, BOTTOM, TOP);
        let _ = write!(
            svg,
            r#"<path class="grid" d="M{LEFT} {at:.1}H{RIGHT}"/><text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
            LEFT - 6.0,
            at + 4.0
        );
    }
    svg
}

fn legend<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let entry = |(index, name): (usize, &str)| {
        format!(r#"<span><i class="c{}"></i>{}</span>"#, index % COLOURS, escape(name))
    };
    names.enumerate().map(entry).collect()
}

fn figure(title: &str, height: f64, svg: &str, legend: &str) -> String {
    let title = escape(title);
    format!(
        "<figure><figcaption>{title}</figcaption>\
         <svg viewBox=\"0 0 {WIDTH} {height:.0}\" role=\"img\" aria-label=\"{title}\">{svg}</svg>\
         <div class=\"legend\">{legend}</div></figure>\n"
    )
}
