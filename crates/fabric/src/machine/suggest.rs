//! The nearest valid name to a mistyped one.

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

#[cfg(test)]
mod tests {
    use super::suggest;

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
