//! PNG and JPEG, through the decoders that `image` wraps. Its wrappers give no way to refuse a JPEG
//! that is cut short, or to read Exif data that follows a PNG's pixels.

use std::io::{self, Cursor, Write};

use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use crate::{Outcome, Picture, Samples, check_size, orientation::upright};

const JPEG_QUALITY: u8 = 95;

pub(crate) fn decode_png(bytes: &[u8]) -> Outcome<Picture> {
    let damaged = |cause: png::DecodingError| format!("this PNG is damaged: {cause}");
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let header = decoder.read_header_info().map_err(damaged)?;
    let (width, height) = (header.width as usize, header.height as usize);
    check_size(width, height)?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let mut pixels = vec![0; reader.output_buffer_size().ok_or("this PNG is too large")?];
    let frame = reader.next_frame(&mut pixels).map_err(damaged)?;
    pixels.truncate(frame.buffer_size());
    let samples = match frame.bit_depth {
        png::BitDepth::Sixteen => {
            Samples::Words(pixels.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect())
        }
        _ => Samples::Bytes(pixels),
    };
    // Exif data may follow the pixels. Damage after them costs no pixel, so it is no error.
    let _ = reader.finish();
    let picture = Picture::new(width, height, frame.color_type.samples(), samples);
    let picture = picture.ok_or("this PNG's first frame is not the size of the picture")?;
    Ok(upright(picture, reader.info().exif_metadata.as_deref()))
}

pub(crate) fn decode_jpeg(bytes: &[u8]) -> Outcome<Picture> {
    let damaged = |cause: zune_jpeg::errors::DecodeErrors| {
        format!(
            "this JPEG is damaged, or of a kind that cannot be read: {}",
            cause.to_string().trim()
        )
    };
    let options = DecoderOptions::default().set_strict_mode(false);
    let options = options.set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    // A file that is cut short is then an error, while harmless quirks still pass.
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(damaged)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    check_size(width, height)?;
    let grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let space = if grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.jpeg_set_out_colorspace(space));
    let pixels = decoder.decode().map_err(damaged)?;
    let picture = Picture::new(width, height, space.num_components(), Samples::Bytes(pixels));
    let picture = picture.ok_or("this JPEG's colour space cannot be read")?;
    Ok(upright(picture, decoder.exif().map(Vec::as_slice)))
}

pub(crate) fn encode_png(picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let mut encoder = png::Encoder::new(out, picture.width as u32, picture.height as u32);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][picture.channels - 1]);
    if let Samples::Words(_) = picture.samples {
        encoder.set_depth(png::BitDepth::Sixteen);
    }
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&picture.samples.big_endian())?;
    Ok(writer.finish()?)
}

/// Writes a picture that has no alpha.
pub(crate) fn encode_jpeg(picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    use jpeg_encoder::{ColorType, Encoder};
    let (Ok(width), Ok(height)) = (picture.width.try_into(), picture.height.try_into()) else {
        return Err(io::Error::other("a JPEG has at most 65535 pixels a side; use PNG"));
    };
    let colours = if picture.colours() == 1 { ColorType::Luma } else { ColorType::Rgb };
    let encoder = Encoder::new(out, JPEG_QUALITY);
    encoder.encode(&picture.samples.narrowed(), width, height, colours).map_err(io::Error::other)
}
