//! Pictures with transparency. The colour stored under a clear pixel is arbitrary, so whatever
//! mixes pixels must weigh each by its alpha.

use crate::{Picture, Samples, rescale};

const WHITE: u32 = 0xFFFF;

impl Picture {
    /// Whether any pixel is less than opaque.
    pub fn has_transparency(&self) -> bool {
        let alphas = (self.colours()..self.samples.len()).step_by(self.channels);
        self.channels > self.colours()
            && alphas.into_iter().any(|at| self.samples.wide(at) != 0xFFFF)
    }

    /// The planes of the colours, each multiplied by alpha, and then that of alpha, in 16 bits.
    /// These can be filtered one by one.
    pub fn premultiplied_planes(&self) -> Vec<u16> {
        let mut planes = self.planes_over(0);
        planes.extend((0..self.area()).map(|pixel| self.alpha(pixel) as u16));
        planes
    }

    /// Replaces colours and alpha with `planes`, laid out as
    /// [`premultiplied_planes`](Self::premultiplied_planes) gives them.
    ///
    /// # Panics
    /// If `planes` has another length than the picture has samples.
    pub fn set_premultiplied_planes(&mut self, planes: &[u16]) {
        let (area, colours) = (self.area(), self.colours());
        assert_eq!(planes.len(), area * (colours + 1), "the planes are not this picture's size");
        let alphas = &planes[area * colours..];
        for (channel, plane) in planes.chunks(area).enumerate().take(self.channels) {
            for (pixel, (&sample, &alpha)) in plane.iter().zip(alphas).enumerate() {
                let straight = match alpha {
                    _ if channel == colours => sample,
                    0 => 0,
                    _ => rescale(sample.min(alpha).into(), alpha.into(), WHITE),
                };
                self.samples.set_wide(pixel * self.channels + channel, straight);
            }
        }
    }

    /// The planes of the colours in 16 bits, as they look over a grey `ground`.
    pub fn planes_over(&self, ground: u16) -> Vec<u16> {
        let plane = |colour| (0..self.area()).map(move |pixel| self.over(ground, pixel, colour));
        (0..self.colours()).flat_map(plane).collect()
    }

    /// The picture as it looks over white, without alpha.
    pub fn flattened(&self) -> Self {
        if self.channels == self.colours() {
            return self.clone();
        }
        let (channels, count) = (self.colours(), self.area() * self.colours());
        let mut samples = match self.samples {
            Samples::Bytes(_) => Samples::Bytes(vec![0; count]),
            Samples::Words(_) => Samples::Words(vec![0; count]),
        };
        (0..count)
            .for_each(|at| samples.set_wide(at, self.over(0xFFFF, at / channels, at % channels)));
        Self { channels, samples, ..*self }
    }

    fn alpha(&self, pixel: usize) -> u32 {
        match self.channels > self.colours() {
            true => self.samples.wide(pixel * self.channels + self.colours()).into(),
            false => WHITE,
        }
    }

    fn over(&self, ground: u16, pixel: usize, colour: usize) -> u16 {
        let (sample, alpha) =
            (self.samples.wide(pixel * self.channels + colour), self.alpha(pixel));
        let sum = u32::from(sample) * alpha + u32::from(ground) * (WHITE - alpha);
        ((sum + WHITE / 2) / WHITE) as u16
    }
}
