//! Reading text as editors really save it.

/// Decodes a text file: UTF-8 with or without a byte-order mark, or UTF-16 with one. Any kind of
/// line end becomes `\n`, and bytes that are not text become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

/// The end of a syntax error's message, if the line at byte `at` of `text` has what pasting from a
/// web page leaves behind; or else nothing.
pub fn pasting_hint(text: &str, at: usize) -> &'static str {
    let before = text.get(..at).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    if line.starts_with("```") {
        "; delete the ``` lines, which are Markdown"
    } else if line.contains(['\u{A0}', '\u{202F}']) {
        "; this line has a no-break space, so retype its spaces"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes, so retype them"
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::{decode_text, pasting_hint};

    #[test]
    fn a_hint_is_about_the_line_of_the_error() {
        let text = "```toml\na =\u{A0}1\nb = “x”\nc = ";
        let hint = |near| pasting_hint(text, text.find(near).unwrap());
        assert!(hint("toml").contains("Markdown"));
        assert!(hint("\u{A0}").contains("no-break space"));
        assert!(hint("“").contains("curly quotes"));
        assert_eq!(pasting_hint(text, text.len()), "");
    }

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
