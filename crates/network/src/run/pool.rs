//! Two-dimensional windows, on the EPU's library kernels.

use corefield_epu::{
    Element, Epu, Error, Result, Tensor, Window,
    kernels::{Pooling, pool},
};

use super::memory::Held;
use crate::graph::Slide;

/// `slides` as a window, and the flat `data` as the planes that it slides over.
pub(super) fn windows<T: Element>(
    data: &Tensor<T>,
    [batch, channels]: [usize; 2],
    slides: [Slide; 2],
) -> Result<(Window, Tensor<T>)> {
    let window = Window::new(slides.map(|slide| slide.kernel))
        .stride(slides.map(|slide| slide.stride))
        .dilation(slides.map(|slide| slide.dilation))
        .padding(slides.map(|slide| slide.pad_before), slides.map(|slide| slide.pad_after()));
    // Rows and columns beyond the last window are left out.
    let [rows, columns] = slides.map(|slide| slide.reached());
    let planes = data.reshape([batch, channels, slides[0].input, slides[1].input])?;
    Ok((window, planes.region([0..batch, 0..channels, 0..rows, 0..columns])?))
}

pub(super) fn max_pool(epu: &Epu, data: &Held, slides: [Slide; 2], output: &Held) -> Result<()> {
    fn run<T: Element>(
        epu: &Epu,
        data: &Tensor<T>,
        slides: [Slide; 2],
        output: &Tensor<T>,
    ) -> Result<()> {
        let planes = data.len() / (slides[0].input * slides[1].input);
        let (window, data) = windows(data, [1, planes], slides)?;
        let output = output.reshape([1, planes, slides[0].output, slides[1].output])?;
        pool(epu, &data, &output, &window, Pooling::Max)
    }
    match (data, output) {
        (Held::I8(data), Held::I8(output)) => run(epu, data, slides, output),
        (Held::I16(data), Held::I16(output)) => run(epu, data, slides, output),
        (Held::I32(data), Held::I32(output)) => run(epu, data, slides, output),
        _ => Err(Error::argument("pooling keeps its input's type")),
    }
}
