//! Reading text as editors really save it.

/// Decodes a text file: UTF-8 with or without a byte-order mark, or UTF-16 with one. Any kind of
/// line end becomes `\n`, and bytes that are not text become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

#[cfg(test)]
mod tests {
    use super::decode_text;

    #[test]
    fn every_way_of_saving_reads_alike() {
        for saved in [
            &b"a\nb"[..],
            b"\xEF\xBB\xBFa\r\nb",
            b"a\rb",
            b"\xFF\xFEa\0\r\0\n\0b\0",
            b"\xFE\xFF\0a\0\n\0b",
        ] {
            assert_eq!(decode_text(saved), "a\nb");
        }
    }
}
