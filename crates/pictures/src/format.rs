//! Telling a file's format, from its name or its contents.

use std::{
    io::{self, Read},
    path::Path,
};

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

    /// The format of a file that starts with these bytes, of which four are enough.
    fn of_contents(start: &[u8]) -> Option<Self> {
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

/// Reads the rest of a file only if it starts like a picture.
pub(crate) fn read_bytes(path: &Path) -> io::Result<(Option<Format>, Vec<u8>)> {
    let (file, mut bytes) = (corefield_fabric::open_input(path)?, Vec::new());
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
