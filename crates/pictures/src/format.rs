//! Telling a file's format, from its name or its contents.

use std::{
    io::{self, Read},
    path::Path,
};

use corefield_fabric::decode_text;
use image::ImageFormat;

use crate::PictureError;

const MAX_FILE_BYTES: u64 = 1 << 31;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// PNG.
    Png,
    /// JPEG, written at quality 95, in 8 bits and over white.
    Jpeg,
    /// PBM, PGM or PPM, written as binary PGM for grey and PPM for colour, over white.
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

    /// The format of a file that starts with these bytes, of which eight are enough.
    fn of_contents(start: &[u8]) -> Option<Self> {
        match (image::guess_format(start), decode_text(start).as_bytes()) {
            (Ok(ImageFormat::Png), _) => Some(Self::Png),
            (Ok(ImageFormat::Jpeg), _) => Some(Self::Jpeg),
            (Ok(ImageFormat::Pnm), [_, b'4'..=b'6', next, ..])
            | (_, [b'P', b'1'..=b'3', next, ..]) => b" \t\n#".contains(next).then_some(Self::Pnm),
            _ => None,
        }
    }
}

/// Reads the rest of a file only if it starts like a picture.
pub(crate) fn read_bytes(path: &Path) -> io::Result<(Option<Format>, Vec<u8>)> {
    let (file, mut bytes) = (corefield_fabric::open_input(path)?, Vec::new());
    (&file).take(8).read_to_end(&mut bytes)?;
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
