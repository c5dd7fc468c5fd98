//! Reads and writes 8-bit pictures as PNG, JPEG and PNM.
//!
//! A file's format is told from its contents when reading, and from its name when writing. Deeper
//! samples are rounded to 8 bits, and a picture is turned upright as its Exif data says.

mod codecs;
mod orientation;
mod pnm;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The most pixels in a picture: 16384 x 16384.
pub const MAX_PIXELS: usize = 1 << 28;
const MAX_FILE_BYTES: u64 = 1 << 31;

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

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// PNG.
    Png,
    /// JPEG, written at quality 95. It holds no alpha.
    Jpeg,
    /// PBM, PGM or PPM, written as binary PGM for grey and PPM for colour. It holds no alpha.
    Pnm,
}

impl Format {
    /// The format that a file's name asks for.
    pub fn of_name(path: &Path) -> Result<Self, PictureError> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("jpg" | "jpeg") => Ok(Self::Jpeg),
            Some("pgm" | "ppm" | "pnm") => Ok(Self::Pnm),
            _ => {
                let problem = "a picture's name must end in .png, .jpg, .jpeg, .pgm, .ppm or .pnm";
                Err(PictureError::new(path, problem))
            }
        }
    }

    /// The format of a file that starts with these bytes, of which four are enough.
    pub fn of_contents(start: &[u8]) -> Option<Self> {
        match start {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xFF, 0xD8, 0xFF, ..] => Some(Self::Jpeg),
            [b'P', b'1'..=b'6', b' ' | b'\t' | b'\r' | b'\n' | b'#', ..] => Some(Self::Pnm),
            // Plain PNM is text, so an editor may have given it a byte-order mark.
            [0xEF, 0xBB, 0xBF, b'P', ..]
            | [0xFF, 0xFE, b'P', 0, ..]
            | [0xFE, 0xFF, 0, b'P', ..] => Some(Self::Pnm),
            _ => None,
        }
    }
}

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

/// Reads the rest of a file only if it starts like a picture.
fn read_bytes(path: &Path) -> io::Result<(Option<Format>, Vec<u8>)> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(4).read_to_end(&mut bytes)?;
    let format = Format::of_contents(&bytes);
    if format.is_some() {
        let too_large = || io::Error::other("a picture file is at most 2 GiB");
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        if file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_FILE_BYTES {
            return Err(too_large());
        }
    }
    Ok((format, bytes))
}

/// A sample from 0 to `most`, as the nearest from 0 to 255.
fn to_byte(sample: u32, most: u32) -> u8 {
    ((sample * 255 + most / 2) / most) as u8
}
