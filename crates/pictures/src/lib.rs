//! Reads and writes 8-bit pictures as PNG, JPEG and PNM.
//!
//! A file's format is told from its contents when reading, and from its name when writing. Deeper
//! samples are rounded to 8 bits, and a picture is turned upright as its Exif data says.

mod codecs;
mod format;
mod orientation;
mod pnm;

use std::path::Path;

pub use format::Format;
use format::read_bytes;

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
    pixels: Vec<u8>,
}

fn check_size(width: usize, height: usize) -> Outcome<()> {
    match width.saturating_mul(height) {
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!("it is {width} x {height}, but a picture has 1 to {MAX_PIXELS} pixels")),
    }
}

impl Picture {
    /// A picture of `pixels`, row by row, each with its channels together. `None` if the sizes
    /// disagree or are out of range.
    pub fn new(width: usize, height: usize, channels: usize, pixels: Vec<u8>) -> Option<Self> {
        let sound = check_size(width, height).is_ok()
            && (1..=4).contains(&channels)
            && pixels.len() == width * height * channels;
        sound.then_some(Self { width, height, channels, pixels })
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
            Format::Jpeg => codecs::encode_jpeg(self, out),
            Format::Pnm => pnm::encode(self, out),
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
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The samples of each colour in turn, as in a `[colours, height, width]` tensor.
    pub fn planes(&self) -> Vec<u8> {
        let mut planes = Vec::with_capacity(self.width * self.height * self.colours());
        for colour in 0..self.colours() {
            planes.extend(self.pixels.chunks_exact(self.channels).map(|pixel| pixel[colour]));
        }
        planes
    }

    /// Replaces the colours with `planes`, laid out as [`planes`](Self::planes) gives them. Alpha
    /// stays.
    ///
    /// # Panics
    /// If `planes` has another length.
    pub fn set_planes(&mut self, planes: &[u8]) {
        let area = self.width * self.height;
        assert_eq!(planes.len(), area * self.colours(), "the planes are not this picture's size");
        for (colour, plane) in planes.chunks(area).enumerate() {
            let pixels = self.pixels.chunks_exact_mut(self.channels);
            pixels.zip(plane).for_each(|(pixel, &sample)| pixel[colour] = sample);
        }
    }

    /// The samples without alpha, with each pixel's colours together.
    fn opaque_pixels(&self) -> std::borrow::Cow<'_, [u8]> {
        if self.channels == self.colours() {
            return self.pixels.as_slice().into();
        }
        self.pixels
            .chunks(self.channels)
            .flat_map(|pixel| &pixel[..self.colours()])
            .copied()
            .collect()
    }
}

/// A sample from 0 to `most`, as the nearest from 0 to 255.
fn to_byte(sample: u32, most: u32) -> u8 {
    ((sample * 255 + most / 2) / most) as u8
}
