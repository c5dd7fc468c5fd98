//! Pooling and resampling, on the EPU's library kernels.

use corefield_epu::{
    Element, Epu, Error, Result, Tensor, Var, Window,
    kernels::{self, Blend, Pooling, sum_windows},
};

use super::{
    lanes::Loaded,
    memory::{Held, typed},
};
use crate::{
    graph::Slide,
    plan::{Pool, Resample},
};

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

pub(super) fn pool(
    epu: &Epu,
    step: &Pool,
    data: &Held,
    factors: Option<Held>,
    output: &Held,
) -> Result<()> {
    let slides = step.slides;
    let planes = [1, data.len() / (slides[0].input * slides[1].input)];
    let shape = [1, planes[1], slides[0].output, slides[1].output];
    macro_rules! largest {
        ($data:ident, $output:ident) => {{
            let (window, data) = windows($data, planes, slides)?;
            kernels::pool(epu, &data, &$output.reshape(shape)?, &window, Pooling::Max)
        }};
    }
    let Some((padding, program)) = &step.sum else {
        return match (data, output) {
            (Held::I8(data), Held::I8(output)) => largest!(data, output),
            (Held::I16(data), Held::I16(output)) => largest!(data, output),
            (Held::I32(data), Held::I32(output)) => largest!(data, output),
            _ => Err(Error::argument("pooling keeps its input's type")),
        };
    };
    let mut program = Loaded::new(epu, program, None)?;
    let factors = match factors {
        Some(Held::I32(all)) => Some(all.reshape([1, 1, shape[2], shape[3]])?),
        _ => None,
    };
    typed!(data, Held, |data| typed!(output, Held, |output| {
        let ((window, data), padding) =
            (windows(data, planes, slides)?, Element::from_bits(*padding));
        let finish = |sum, factor: Option<Var>| program.run(Some(sum), factor.as_slice()).cast();
        sum_windows(epu, &data, &output.reshape(shape)?, &window, padding, factors.as_ref(), finish)
    }))
}

pub(super) fn resample(epu: &Epu, step: &Resample, data: &Held, output: &Held) -> Result<()> {
    let Resample { dims: [outer, length, inner], ref firsts, .. } = *step;
    let mut blend = match &step.blend {
        Some((shares, program)) => {
            let mut program = Loaded::new(epu, program, None)?;
            Some(move |output: usize, pair: &[Var]| {
                program.run(Some(epu.splat(shares[output])), pair)
            })
        }
        None => None,
    };
    let blend = blend.as_mut().map(|blend| blend as &mut Blend);
    typed!(data, Held, |data| typed!(output, Held, |output| {
        let (data, shape) =
            (data.reshape([1, outer, length, inner])?, [1, outer, firsts.len(), inner]);
        kernels::resample(epu, &data, &output.reshape(shape)?, firsts, blend)
    }))
}
