//! Hints at the end of an error in a file that people write by hand.

use strsim::damerau_levenshtein;

/// No name is longer, and comparing costs time.
const LONGEST_WORD: usize = 80;

/// "; did you mean ...?" with the nearest of `known`, or nothing if there are none.
///
/// A dotted name is also near to its last part in any other table, or in none.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word: String = word.chars().take(LONGEST_WORD).flat_map(char::to_lowercase).collect();
    let distance = |name: &&str| {
        let name = name.to_lowercase();
        let whole = damerau_levenshtein(&word, &name);
        (whole.min(2 * damerau_levenshtein(leaf(&word), leaf(&name)) + 1), whole)
    };
    let nearest = known.into_iter().min_by_key(distance);
    nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

fn leaf(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name).trim_start_matches('-')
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
    use super::{pasting_hint, suggest};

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
    fn slips_and_misplaced_keys_find_their_name() {
        let known =
            ["grid.rows", "grid.cols", "mesh.hop", "local.bytes", "external.bytes", "--tile"];
        for (word, meant) in [
            ("grid.rwos", "grid.rows"),
            ("GRID.COLS", "grid.cols"),
            ("grid.hop", "mesh.hop"),
            ("hop", "mesh.hop"),
            ("extrnal.bytes", "external.bytes"),
            ("tile", "--tile"),
        ] {
            assert_eq!(suggest(word, known), format!("; did you mean `{meant}`?"));
        }
    }
}
