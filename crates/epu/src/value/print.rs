//! The debug print of a value, like quadric's `debugPrint`.

use std::fmt;

use super::{Form, Layout, Mask, Register, Side, Var};
use crate::Element;

impl Register {
    /// The value of the core at a place in the whole grid, counted from the border's corner.
    fn lane_at(&self, lanes: &[i32], row: usize, col: usize) -> Option<i32> {
        let config = &self.state.config;
        let (size, border) = (config.size, config.border);
        if self.layout.form() == Form::Uniform {
            return Some(lanes[0]);
        }
        let [north, south, west, east] =
            [Side::North, Side::South, Side::West, Side::East].map(|side| self.layout.depth(side));
        let valid = (border - north..border + size + south).contains(&row)
            && (border - west..border + size + east).contains(&col);
        valid.then(|| match self.layout {
            Layout::ARRAY => lanes[(row - border) * size + col - border],
            _ => lanes[row * config.span() + col],
        })
    }

    fn print(&self, f: &mut fmt::Formatter<'_>, show: &dyn Fn(i32) -> String) -> fmt::Result {
        let Some(lanes) = &self.lanes else {
            return writeln!(f, "(no values: the run is cycles-only, or has stopped at a fault)");
        };
        let config = &self.state.config;
        let span = config.span();
        let cell = |at| self.lane_at(lanes, at / span, at % span).map_or_else(|| ".".into(), show);
        let cells: Vec<String> = (0..span * span).map(cell).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        let ruled = |at| config.border > 0 && [config.border, span - config.border].contains(&at);
        for (row, cells) in cells.chunks(span).enumerate() {
            let mut line = String::new();
            for (col, cell) in cells.iter().enumerate() {
                line += &format!("{} {cell:>width$}", if ruled(col) { " |" } else { "" });
            }
            if ruled(row) {
                let rule: String = line.chars().map(|c| if c == '|' { '+' } else { '-' }).collect();
                writeln!(f, "{rule}")?;
            }
            writeln!(f, "{line}")?;
        }
        Ok(())
    }
}

/// The grid, with rules between the array and its border. A border core with no value shows `.`.
impl<T: Element> fmt::Display for Var<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = f.precision();
        self.register.print(f, &|bits| match precision {
            Some(precision) => format!("{:.precision$}", T::from_bits(bits)),
            None => T::from_bits(bits).to_string(),
        })
    }
}

impl<T: Element> fmt::Debug for Var<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f)?;
        fmt::Display::fmt(self, f)
    }
}

/// The grid of ones and zeros.
impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.print(f, &|bits| (bits & 1).to_string())
    }
}
