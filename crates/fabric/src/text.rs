//! Reading text as editors really save it.

/// Decodes a text file: UTF-8 with or without a byte-order mark, or UTF-16 with one. Any kind of
/// line end becomes `\n`, and bytes that are not text become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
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
