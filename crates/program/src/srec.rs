//! Motorola S-records.

use crate::{Error, Image, Segment, wraps};

pub(super) fn is_srec(start: &str) -> bool {
    matches!(start.trim_start().as_bytes(), [b'S' | b's', b'0'..=b'3', a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit())
}

pub(super) fn parse(name: &str, text: &str) -> Result<Image, Error> {
    let mut image = Image { is_srec: true, ..Image::new(name) };
    let mut ended = false;
    for (number, line) in (1..).zip(text.lines()) {
        // DOS ended text files with a control character.
        let line = line.trim_matches(|letter: char| letter.is_whitespace() || letter == '\x1a');
        if line.is_empty() {
            continue;
        }
        let (kind, address, data) =
            record(line).map_err(|problem| Error::new(format!("{name}:{number}"), problem))?;
        ended = kind >= 7;
        match (kind, image.segments.last_mut()) {
            (7.., _) => image.entry = address,
            (1..=3, _) if data.is_empty() => {}
            (1..=3, Some(last)) if last.address.checked_add(last.size) == Some(address) => {
                last.size += data.len() as u32;
                last.data.extend(data);
            }
            (1..=3, _) => image.segments.push(Segment { address, size: data.len() as u32, data }),
            _ => {}
        }
    }
    if !ended {
        return Err(Error::new(
            name,
            "the file is truncated: it does not end with an S7, S8 or S9 record",
        ));
    }
    Ok(image)
}

/// A record's kind, address and data.
fn record(line: &str) -> Result<(u8, u32, Vec<u8>), String> {
    let [b'S' | b's', kind @ b'0'..=b'9', digits @ ..] = line.as_bytes() else {
        return Err("this line is not an S-record".to_owned());
    };
    let kind = kind - b'0';
    let digit = |letter: u8| {
        char::from(letter)
            .to_digit(16)
            .ok_or("the record holds a character that is no hexadecimal digit")
    };
    let (pairs, odd) = digits.as_chunks();
    let bytes = pairs
        .iter()
        .map(|&[high, low]| Ok((digit(high)? * 16 + digit(low)?) as u8))
        .collect::<Result<Vec<u8>, &str>>()?;
    let width = [2, 2, 3, 4, 2, 2, 3, 4, 3, 2][usize::from(kind)];
    if !odd.is_empty() || bytes.len() < width + 2 || usize::from(bytes[0]) != bytes.len() - 1 {
        return Err("the record is truncated or damaged: it is not as long as it says".to_owned());
    }
    let (body, stated) = (&bytes[..bytes.len() - 1], bytes[bytes.len() - 1]);
    if checksum(body) != stated {
        return Err(format!(
            "the record is damaged: its checksum is {stated:02X}, but its bytes give {:02X}",
            checksum(body)
        ));
    }
    let (address, data) = body[1..].split_at(width);
    let address = address.iter().fold(0, |all, &byte| all << 8 | u32::from(byte));
    if wraps(address, data.len()) {
        let size = data.len();
        return Err(format!(
            "the record, of {size} bytes at {address:#010x}, runs past the last address"
        ));
    }
    Ok((kind, address, data.to_vec()))
}

fn checksum(bytes: &[u8]) -> u8 {
    !bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte))
}

impl Image {
    /// The program as S-records.
    pub fn to_srec(&self) -> String {
        let line = |kind: u8, address: &[u8], data: &[u8]| {
            let mut bytes = [&[(address.len() + data.len() + 1) as u8], address, data].concat();
            bytes.push(checksum(&bytes));
            format!(
                "S{kind}{}\n",
                bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>()
            )
        };
        let mut text = line(0, &[0, 0], &[]);
        for segment in &self.segments {
            for (index, data) in (0..).zip(segment.data.chunks(16)) {
                text += &line(3, &segment.address.wrapping_add(16 * index).to_be_bytes(), data);
            }
        }
        text + &line(7, &self.entry.to_be_bytes(), &[])
    }
}
