//! Turning a picture upright. Cameras store it as the sensor saw it, and say how in Exif data.

use image::metadata::Orientation;

use crate::{Picture, Samples};

pub(crate) fn upright(picture: Picture, exif: Option<&[u8]>) -> Picture {
    let tiff = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
    let orientation = tiff.and_then(Orientation::from_exif_chunk).map(Orientation::to_exif);
    let Some(orientation @ 2..=8) = orientation else { return picture };
    let swapped = orientation >= 5;
    let flip_cols = matches!(orientation, 2 | 3 | 7 | 8);
    let flip_rows = matches!(orientation, 3 | 4 | 6 | 7);
    let Picture { width: stored_width, height: stored_height, channels, .. } = picture;
    let (width, height) =
        if swapped { (stored_height, stored_width) } else { (stored_width, stored_height) };
    let places = (0..height).flat_map(|y| (0..width).map(move |x| (y, x))).flat_map(|(y, x)| {
        let (row, col) = if swapped { (x, y) } else { (y, x) };
        let row = if flip_rows { stored_height - 1 - row } else { row };
        let col = if flip_cols { stored_width - 1 - col } else { col };
        let start = (row * stored_width + col) * channels;
        start..start + channels
    });
    let samples = match &picture.samples {
        Samples::Bytes(bytes) => Samples::Bytes(places.map(|at| bytes[at]).collect()),
        Samples::Words(words) => Samples::Words(places.map(|at| words[at]).collect()),
    };
    Picture { width, height, channels, samples }
}
