//! Plots as inline SVG.
//!
//! Their colours and fonts come from the style sheet of [`document`](crate::document).

mod axis;

use std::fmt::Write;

pub use axis::Axis;

use crate::escape;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 320.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// The style sheet has classes `c0` to `c6`.
const COLOURS: usize = 7;

/// One line, or one set of dots, of a plot.
#[derive(Clone, Debug)]
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    /// A dot is drawn on each point that has a tooltip.
    tips: Vec<String>,
    joint: Joint,
}

/// How a series' points are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Joint {
    /// They are not.
    None,
    /// By straight lines.
    Line,
    /// Across and then up or down, as for the best so far.
    Step,
}

impl Series {
    /// A plain line over whole numbers.
    pub fn new(name: impl ToString, points: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let points = points.into_iter().filter(|(_, y)| !y.is_nan());
        let points = points.map(|(x, y)| (x as f64, y)).collect();
        Self { name: name.to_string(), points, tips: Vec::new(), joint: Joint::Line }
    }

    /// Dots, each with the text of its tooltip.
    pub fn dots(
        name: impl ToString,
        joint: Joint,
        points: impl IntoIterator<Item = (f64, f64, String)>,
    ) -> Self {
        let points = points.into_iter().filter(|(x, y, _)| !x.is_nan() && !y.is_nan());
        let (points, tips) = points.map(|(x, y, tip)| ((x, y), tip)).unzip();
        Self { name: name.to_string(), points, tips, joint }
    }

    fn draw(&self, colour: usize, x: &Axis, y: &Axis) -> String {
        let place = |&(across, up): &_| (x.place(across, LEFT, RIGHT), y.place(up, BOTTOM, TOP));
        let (mut path, mut svg) = (String::new(), String::new());
        for (across, up) in self.points.iter().map(place) {
            let _ = match self.joint {
                Joint::None => break,
                _ if path.is_empty() => write!(path, "M{across:.1} {up:.1}"),
                Joint::Line => write!(path, "L{across:.1} {up:.1}"),
                Joint::Step => write!(path, "H{across:.1}V{up:.1}"),
            };
        }
        if !path.is_empty() {
            let name = escape(&self.name);
            svg =
                format!(r#"<path class="line c{colour}" d="{path}"><title>{name}</title></path>"#);
        }
        for ((across, up), tip) in self.points.iter().map(place).zip(&self.tips) {
            let _ = write!(
                svg,
                r#"<circle class="dot c{colour}" cx="{across:.1}" cy="{up:.1}" r="4"><title>{}</title></circle>"#,
                escape(tip)
            );
        }
        svg
    }
}

/// A plot of lines and dots. `mark` is a level to draw across it, with its name.
pub fn lines(
    title: &str,
    (x, y): (Axis, Axis),
    series: &[Series],
    mark: Option<(f64, &str)>,
) -> String {
    let mut svg = y_axis(&y) + &x_axis(&x, LEFT, BOTTOM);
    if let Some((level, name)) = mark {
        let (at, name) = (y.place(level, BOTTOM, TOP), escape(name));
        let _ = write!(
            svg,
            r#"<path class="mark" d="M{LEFT} {at:.1}H{RIGHT}"/><text x="{RIGHT}" y="{:.1}" text-anchor="end">{name}</text>"#,
            at - 5.0
        );
    }
    for (index, series) in series.iter().enumerate() {
        svg += &series.draw(index % COLOURS, &x, &y);
    }
    figure(title, HEIGHT, &svg, &legend(series.iter().map(|series| series.name.as_str())))
}

/// A map of `probability(x, y)` over whole numbers from 1, each cell reaching to the next.
pub fn heat_map(
    title: &str,
    (x, y): (Axis, Axis),
    probability: impl Fn(usize, usize) -> f64,
) -> String {
    let mut svg = String::new();
    let (across, up) = (escape(&x.title), escape(&y.title));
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
                r#"<rect class="cell" x="{left:.2}" y="{top:.2}" width="{:.2}" height="{:.2}" fill="{}"><title>{across} {column}, {up} {first}: {value:.2}</title></rect>"#,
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
    figure(title, HEIGHT, &(y_axis(&y) + &x_axis(&x, LEFT, BOTTOM) + &svg), &key)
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
pub fn bars(title: &str, unit: &str, parts: &[&str], bars: &[(String, Vec<f64>)]) -> String {
    const START: f64 = 150.0;
    let pitch = ((BOTTOM - TOP) / bars.len() as f64).clamp(16.0, 44.0);
    let bottom = TOP + pitch * bars.len() as f64;
    let longest = bars.iter().map(|(_, lengths)| lengths.iter().sum()).fold(0.0, f64::max);
    let axis = Axis::linear(unit, 1.14 * longest);
    let mut svg = x_axis(&axis, START, bottom);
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
                escape(parts[part]),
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

fn x_axis(axis: &Axis, left: f64, bottom: f64) -> String {
    let mut svg = String::new();
    for (value, label) in axis.ticks() {
        let (at, label) = (axis.place(value, left, RIGHT), escape(&label));
        let _ = write!(
            svg,
            r#"<path class="grid" d="M{at:.1} {TOP}V{bottom:.1}"/><text x="{at:.1}" y="{:.1}" text-anchor="middle">{label}</text>"#,
            bottom + 16.0
        );
    }
    let (across, down) = ((left + RIGHT) / 2.0, bottom + 36.0);
    svg + &format!(
        r#"<text x="{across}" y="{down:.1}" text-anchor="middle">{}</text>"#,
        escape(&axis.title)
    )
}

fn y_axis(axis: &Axis) -> String {
    let mut svg = format!(
        r#"<text transform="translate(14 {}) rotate(-90)" text-anchor="middle">{}</text>"#,
        (TOP + BOTTOM) / 2.0,
        escape(&axis.title)
    );
    for (value, label) in axis.ticks() {
        let (at, label) = (axis.place(value, BOTTOM, TOP), escape(&label));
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
