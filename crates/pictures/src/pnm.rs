//! The Netpbm formats: PBM, PGM and PPM, plain and binary.
//!
//! The `image` crate's reader is not used, because it shifts the pixels of a file whose header ends
//! in CR LF, and clips samples above the largest value, both without an error.

use std::io::{self, Write};

use corefield_fabric::decode_text;

use crate::{Outcome, Picture, Samples, check_size, rescale};

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) {
        self.at += self.bytes[self.at..].iter().take_while(|&&byte| skip(byte)).count();
    }

    fn skip_comment(&mut self) -> bool {
        let found = self.bytes.get(self.at) == Some(&b'#');
        self.skip_while(|byte| found && !matches!(byte, b'\n' | b'\r'));
        found
    }

    /// The next number, of at most `digits` digits, which must be within `range`.
    fn number(
        &mut self,
        what: &str,
        digits: usize,
        range: std::ops::RangeInclusive<u32>,
    ) -> Outcome<u32> {
        self.skip_while(|byte| byte.is_ascii_whitespace());
        while self.skip_comment() {
            self.skip_while(|byte| byte.is_ascii_whitespace());
        }
        let rest = &self.bytes[self.at..];
        let word = rest
            .iter()
            .take(digits)
            .take_while(|&&byte| !byte.is_ascii_whitespace() && byte != b'#');
        let word = String::from_utf8_lossy(&rest[..word.count()]);
        if let Some(number) = word.parse().ok().filter(|number| range.contains(number)) {
            self.at += word.len();
            return Ok(number);
        }
        let line = 1 + self.bytes[..self.at].iter().filter(|&&byte| byte == b'\n').count();
        let found =
            if word.is_empty() { "the end of the file".to_owned() } else { format!("{word:?}") };
        Err(format!(
            "line {line}: expected {what} from {} to {}, found {found}",
            range.start(),
            range.end()
        ))
    }
}

/// `bytes` must start as [`Format`](crate::Format) expects of PNM.
pub(crate) fn decode(bytes: &[u8]) -> Outcome<Picture> {
    const LONGEST_NUMBER: usize = 24;
    // The kinds P1 to P3 are text throughout.
    let text = (!matches!(bytes, [b'P', b'4'..=b'6', ..])).then(|| decode_text(bytes));
    let bytes = text.as_ref().map_or(bytes, String::as_bytes);
    let kind = bytes[1] - b'0';
    let (bitmap, channels) = (kind % 3 == 1, if kind.is_multiple_of(3) { 3 } else { 1 });
    let mut scanner = Scanner { bytes, at: 2 };
    let width = scanner.number("a width", LONGEST_NUMBER, 1..=u32::MAX)? as usize;
    let height = scanner.number("a height", LONGEST_NUMBER, 1..=u32::MAX)? as usize;
    check_size(width, height)?;
    let most =
        if bitmap { 1 } else { scanner.number("a largest value", LONGEST_NUMBER, 1..=0xFFFF)? };
    let count = width * height * channels;
    // In a bitmap, 1 is black.
    let new_most = if most > 255 { 0xFFFF } else { 255 };
    let convert = |sample: u32| rescale(if bitmap { 1 - sample } else { sample }, most, new_most);
    let picture = |samples| Picture { width, height, channels, samples };
    let words: Vec<u16> = if kind <= 3 {
        let digits = if bitmap { 1 } else { LONGEST_NUMBER };
        (0..count).map(|_| scanner.number("a sample", digits, 0..=most).map(convert)).collect()
    } else {
        let row_bytes = if bitmap {
            width.div_ceil(8)
        } else {
            width * channels * (1 + usize::from(most > 255))
        };
        let raster = raster(scanner, row_bytes * height)?;
        let checked = |sample: u32| {
            let too_large =
                || format!("a sample is {sample}, above the header's largest value, {most}");
            if sample <= most { Ok(convert(sample)) } else { Err(too_large()) }
        };
        let bit =
            |at: usize| raster[at / width * row_bytes + at % width / 8] >> (7 - at % width % 8) & 1;
        match most {
            _ if bitmap => Ok((0..count).map(|at| convert(bit(at).into())).collect()),
            255 => return Ok(picture(Samples::Bytes(raster.to_vec()))),
            ..255 => raster.iter().map(|&sample| checked(sample.into())).collect(),
            _ => raster
                .as_chunks()
                .0
                .iter()
                .map(|&pair| checked(u16::from_be_bytes(pair).into()))
                .collect(),
        }
    }?;
    Ok(picture(match most {
        256.. => Samples::Words(words),
        _ => Samples::Bytes(words.into_iter().map(|word| word as u8).collect()),
    }))
}

/// The `len` bytes after a binary file's header.
fn raster(mut scanner: Scanner<'_>, len: usize) -> Outcome<&[u8]> {
    scanner.skip_comment();
    let rest = &scanner.bytes[scanner.at..];
    // One blank ends the header, but Windows programs write a line end of two.
    let blanks = if rest.starts_with(b"\r\n") && rest.len() >= len + 2 { 2 } else { 1 };
    let found = rest.len().saturating_sub(blanks);
    rest.get(blanks..blanks + len)
        .ok_or_else(|| format!("the file is cut short: it has {found} bytes of pixels, not {len}"))
}

/// Writes a picture that has no alpha.
pub(crate) fn encode(picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    let kind = if picture.colours() == 1 { 5 } else { 6 };
    let most = if let Samples::Words(_) = picture.samples { 0xFFFF } else { 255 };
    writeln!(out, "P{kind}\n{} {}\n{most}", picture.width, picture.height)?;
    out.write_all(&picture.samples.big_endian())
}
