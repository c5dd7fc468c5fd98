//! Turning a picture upright. Cameras store it as the sensor saw it, and say how in Exif data.

use crate::Picture;

const ORIENTATION_TAG: usize = 0x0112;

/// The orientation, from 1 to 8, in the first directory of `exif`.
fn orientation(exif: &[u8]) -> Option<usize> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let number = |at: usize, len: usize| {
        let bytes = tiff.get(at..at.checked_add(len)?)?.iter();
        let push = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        Some(if tiff.starts_with(b"MM") { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|entry| directory + 2 + 12 * entry);
    number(entries.find(|&entry| number(entry, 2) == Some(ORIENTATION_TAG))? + 8, 2)
}

pub(crate) fn upright(picture: Picture, exif: Option<&[u8]>) -> Picture {
    let Some(orientation @ 2..=8) = exif.and_then(orientation) else { return picture };
    let swapped = orientation >= 5;
    let flip_cols = matches!(orientation, 2 | 3 | 7 | 8);
    let flip_rows = matches!(orientation, 3 | 4 | 6 | 7);
    let Picture { width: stored_width, height: stored_height, channels, .. } = picture;
    let (width, height) =
        if swapped { (stored_height, stored_width) } else { (stored_width, stored_height) };
    let mut pixels = Vec::with_capacity(picture.pixels.len());
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        let (row, col) = if swapped { (x, y) } else { (y, x) };
        let row = if flip_rows { stored_height - 1 - row } else { row };
        let col = if flip_cols { stored_width - 1 - col } else { col };
        pixels.extend_from_slice(
            &picture.pixels[(row * stored_width + col) * channels..][..channels],
        );
    }
    Picture { width, height, channels, pixels }
}
