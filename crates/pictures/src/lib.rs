//! Reads and writes pictures of 8 or 16 bits as PNG, JPEG and PNM.
//!
//! A file's format is told from its contents when reading, and from its name when writing. A
//! picture is turned upright as its Exif data says.

mod alpha;
mod codecs;
mod format;
mod orientation;
mod pnm;
mod samples;

use std::path::Path;

pub use format::Format;
use format::read_bytes;
pub use samples::Samples;
use samples::rescale;

/// The most pixels in a picture: 16384 x 16384.
const MAX_PIXELS: usize = 1 << 28;

/// A picture could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PictureError(String);

impl PictureError {
    fn new(path: &Path, problem: &str) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }
}

/// What went wrong, before the file's name is added.
type Outcome<T> = Result<T, String>;

/// A picture of 1 to 4 channels: grey, grey and alpha, RGB or RGBA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    channels: usize,
    samples: Samples,
}

fn check_size(width: usize, height: usize) -> Outcome<()> {
    match width.saturating_mul(height) {
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!("it is {width} x {height}, but a picture has 1 to {MAX_PIXELS} pixels")),
    }
}

impl Picture {
    /// A picture of `samples`, row by row, each with its channels together. `None` if the sizes
    /// disagree or are out of range.
    pub fn new(width: usize, height: usize, channels: usize, samples: Samples) -> Option<Self> {
        let sound = check_size(width, height).is_ok()
            && (1..=4).contains(&channels)
            && samples.len() == width * height * channels;
        sound.then_some(Self { width, height, channels, samples })
    }

    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self, PictureError> {
        let decode = || {
            let (format, bytes) =
                read_bytes(path).map_err(|cause| format!("cannot read it: {cause}"))?;
            match format {
                Some(Format::Png) => codecs::decode_png(&bytes),
                Some(Format::Jpeg) => codecs::decode_jpeg(&bytes),
                Some(Format::Pnm) => pnm::decode(&bytes),
                None if bytes.is_empty() => Err("the file is empty".to_owned()),
                None => Err("this is not a PNG, JPEG or PNM picture".to_owned()),
            }
        };
        decode().map_err(|problem| PictureError::new(path, &problem))
    }

    /// Creates or replaces a file, wholly or not at all, in the format that its name asks for.
    pub fn write(&self, path: &Path) -> Result<(), PictureError> {
        let format = Format::of_name(path)?;
        let written = corefield_fabric::write_file(path, |out| match format {
            Format::Png => codecs::encode_png(self, out),
            Format::Jpeg => codecs::encode_jpeg(&self.flattened(), out),
            Format::Pnm => pnm::encode(&self.flattened(), out),
        });
        written.map_err(|error| PictureError(error.to_string()))
    }

    /// Columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Samples in a pixel, with alpha.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// Samples in a pixel without alpha: 1 or 3.
    pub fn colours(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    /// The samples, row by row, with each pixel's channels together.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// The samples of each colour in turn, as in a `[colours, height, width]` tensor.
    pub fn planes(&self) -> Samples {
        fn of<T: Copy>(picture: &Picture, samples: &[T]) -> Vec<T> {
            let mut planes = Vec::with_capacity(picture.area() * picture.colours());
            for colour in 0..picture.colours() {
                planes.extend(samples.chunks_exact(picture.channels).map(|pixel| pixel[colour]));
            }
            planes
        }
        match &self.samples {
            Samples::Bytes(bytes) => Samples::Bytes(of(self, bytes)),
            Samples::Words(words) => Samples::Words(of(self, words)),
        }
    }

    /// Replaces the colours with `planes`, laid out as [`planes`](Self::planes) gives them, and
    /// makes every pixel opaque. The picture keeps its depth.
    ///
    /// # Panics
    /// If `planes` has another length.
    pub fn set_planes(&mut self, planes: &Samples) {
        let (area, colours) = (self.area(), self.colours());
        assert_eq!(planes.len(), area * colours, "the planes are not this picture's size");
        for channel in 0..self.channels {
            let places =
                (channel..).step_by(self.channels).zip(channel * area..(channel + 1) * area);
            match (&mut self.samples, planes) {
                (samples, _) if channel == colours => {
                    places.for_each(|(to, _)| samples.set_wide(to, 0xFFFF))
                }
                (Samples::Bytes(own), Samples::Bytes(new)) => {
                    places.for_each(|(to, from)| own[to] = new[from])
                }
                (samples, _) => {
                    places.for_each(|(to, from)| samples.set_wide(to, planes.wide(from)))
                }
            }
        }
    }

    fn area(&self) -> usize {
        self.width * self.height
    }
}
