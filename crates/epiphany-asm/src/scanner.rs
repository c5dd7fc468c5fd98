//! Taking a statement apart.

use super::Outcome;

pub(super) fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '.' | '$')
}

/// The unread part of a statement. Every method skips leading white space.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    pub fn rest(&self) -> &'a str {
        self.0.trim_start()
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    /// Takes `token` if it comes next, in either case.
    pub fn take(&mut self, token: &str) -> bool {
        let rest = self
            .rest()
            .split_at_checked(token.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(token));
        rest.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Outcome {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expect_end(&self) -> Outcome {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    pub fn expected(&self, what: &str) -> String {
        match self.rest() {
            "" => format!("expected {what} at the end of the line"),
            rest => format!("expected {what} at `{}`", excerpt(rest)),
        }
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken;
        (taken, self.0) = rest.split_at(rest.find(|letter| !wanted(letter)).unwrap_or(rest.len()));
        taken
    }

    /// A name or a number; empty if neither comes next.
    pub fn word(&mut self) -> &'a str {
        self.take_while(is_name_letter)
    }

    pub fn name(&mut self) -> Outcome<&'a str> {
        Some(self.word()).filter(|word| !word.is_empty()).ok_or_else(|| self.expected("a name"))
    }

    /// The bytes of a string in double quotes.
    pub fn string(&mut self) -> Outcome<Vec<u8>> {
        self.expect("\"")?;
        let mut bytes = Vec::new();
        loop {
            if let Some(rest) = self.0.strip_prefix('"') {
                self.0 = rest;
                return Ok(bytes);
            }
            self.letter(&mut bytes).ok_or("the string has no closing quote")?;
        }
    }

    /// Appends the next character, or the byte that an escape stands for. White space counts.
    pub fn letter(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        let mut letters = self.0.chars();
        let first = letters.next()?;
        let second = if first == '\\' { letters.next() } else { None };
        let escape = &self.0[first.len_utf8()..];
        self.0 = letters.as_str();
        let (digits, radix, most) = match second {
            Some('0'..='7') => (escape, 8, 3),
            Some('x' | 'X') => (self.0, 16, usize::MAX),
            _ => {
                let named = [
                    ('n', '\n'),
                    ('t', '\t'),
                    ('r', '\r'),
                    ('b', '\x08'),
                    ('f', '\x0c'),
                    ('v', '\x0b'),
                ];
                let meant = named
                    .iter()
                    .find(|&&(name, _)| Some(name) == second)
                    .map(|&(_, letter)| letter);
                bytes.extend(meant.or(second).unwrap_or(first).encode_utf8(&mut [0; 4]).bytes());
                return Some(());
            }
        };
        let values: Vec<u32> =
            digits.chars().take(most).map_while(|digit| digit.to_digit(radix)).collect();
        bytes.push(
            values.iter().fold(0u32, |all, digit| all.wrapping_mul(radix).wrapping_add(*digit))
                as u8,
        );
        self.0 = &digits[values.len()..];
        Some(())
    }
}

/// The start of `text`, safe to print.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(60).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

/// Splits source into statements without comments, each with its line number. `None` if there are
/// more than `most`.
pub(super) fn statements(source: &str, most: usize) -> Option<Vec<(u32, String)>> {
    let (mut all, mut in_comment) = (Vec::new(), false);
    let mut keep = |number, text: String| {
        all.extend((!text.trim().is_empty()).then_some((number, text)));
        (all.len() <= most).then_some(())
    };
    for (number, line) in (1..).zip(source.lines()) {
        let (mut text, mut rest) = (String::new(), line);
        while let Some(letter) = rest.chars().next() {
            let mut len = letter.len_utf8();
            if in_comment {
                in_comment = !rest.starts_with("*/");
                len = if in_comment { len } else { 2 };
            } else if rest.starts_with("/*") {
                (in_comment, len) = (true, 2);
                text.push(' ');
            } else if letter == ';'
                || rest.starts_with("//")
                || letter == '#' && text.trim_start().is_empty()
            {
                break;
            } else if letter == '`' {
                keep(number, std::mem::take(&mut text))?;
            } else {
                len = quoted_len(rest).unwrap_or(len);
                text.push_str(&rest[..len]);
            }
            rest = &rest[len..];
        }
        keep(number, text)?;
    }
    Some(all)
}

/// The length of the string or character constant that `text` starts with.
pub(super) fn quoted_len(text: &str) -> Option<usize> {
    let mut scanner = Scanner(text);
    if text.starts_with('"') {
        // An unclosed string takes the rest of the line, and is refused later.
        let _ = scanner.string();
    } else {
        scanner.0 = text.strip_prefix('\'')?;
        scanner.letter(&mut Vec::new());
        scanner.0 = scanner.0.strip_prefix('\'').unwrap_or(scanner.0);
    }
    Some(text.len() - scanner.0.len())
}
