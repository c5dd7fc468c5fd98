//! Sliding windows as strided views of a padded copy of their input.

use crate::{graph::Slide, view::View};

pub struct Windows {
    /// The elements in the padded copy.
    pub padded_length: usize,
    /// Where the input lies in it.
    pub interior: View,
    /// The rest of it.
    pub margins: Vec<View>,
    /// The first element of each window, as `[planes, positions...]`.
    pub corners: View,
    /// The elements of a window, counted from its first.
    pub taps: View,
}

impl Windows {
    /// The windows over `length` elements, whose last axes are those of `slides`.
    pub fn new(length: usize, slides: &[Slide]) -> Self {
        let planes = length / slides.iter().map(|slide| slide.input).product::<usize>();
        let shape: Vec<usize> =
            [planes].into_iter().chain(slides.iter().map(Slide::padded)).collect();
        let padded = View::dense(&shape);
        let (mut interior, mut corners) = (padded.clone(), padded.clone());
        let mut taps = padded.clone().slice(0, 0, 1, 1);
        let mut margins = Vec::new();
        for (axis, slide) in (1..).zip(slides) {
            let end = slide.pad_before + slide.input;
            margins.push(interior.clone().slice(axis, 0, slide.pad_before, 1));
            margins.push(interior.clone().slice(axis, end, slide.pad_after(), 1));
            interior = interior.slice(axis, slide.pad_before, slide.input, 1);
            corners = corners.slice(axis, 0, slide.output, slide.stride as isize);
            taps = taps.slice(axis, 0, slide.kernel, slide.dilation as isize);
        }
        Self { padded_length: padded.len(), interior, margins, corners, taps }
    }
}
