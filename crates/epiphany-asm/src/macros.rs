//! Macros: their parameters, their arguments, and putting one in place of the other.

use super::{
    Outcome,
    scanner::{Scanner, excerpt, is_name_letter, quoted_len},
};

/// The longest statement that substitution may produce.
const MAX_STATEMENT_BYTES: usize = 1 << 20;

struct Parameter {
    name: String,
    default: String,
    required: bool,
    /// It takes all the remaining arguments.
    variadic: bool,
}

pub(super) struct Parameters(Vec<Parameter>);

/// Parameter names, and the text that each stands for.
pub(super) type Bindings = Vec<(String, String)>;

impl Parameters {
    /// Reads `a, b=1, c:req, rest:vararg`.
    pub fn parse(scanner: &mut Scanner) -> Outcome<Self> {
        let mut all = Vec::new();
        scanner.take(",");
        while !scanner.is_done() {
            let name = scanner.name()?.to_owned();
            let (required, variadic) = (scanner.take(":req"), scanner.take(":vararg"));
            let default = if scanner.take("=") { argument(scanner) } else { String::new() };
            scanner.take(",");
            all.push(Parameter { name, default, required, variadic });
        }
        Ok(Self(all))
    }

    /// Matches arguments, by position or by name, to the parameters.
    pub fn bind(&self, scanner: &mut Scanner) -> Outcome<Bindings> {
        let mut values = vec![String::new(); self.0.len()];
        let mut position = 0;
        while !scanner.is_done() {
            let mut ahead = *scanner;
            let word = ahead.word();
            let named = self
                .0
                .iter()
                .position(|parameter| parameter.name == word)
                .filter(|_| ahead.take("=") && !ahead.take("="));
            if named.is_some() {
                *scanner = ahead;
            }
            let index = named.unwrap_or(position);
            let parameter = self
                .0
                .get(index)
                .ok_or_else(|| format!("too many arguments, from `{}`", excerpt(scanner.rest())))?;
            values[index] = if parameter.variadic {
                scanner.take_while(|_| true).to_owned()
            } else {
                argument(scanner)
            };
            position += usize::from(named.is_none());
            scanner.take(",");
        }
        let bind = |(parameter, value): (&Parameter, String)| match value.is_empty() {
            true if parameter.required => {
                Err(format!("the argument `{}` is missing", parameter.name))
            }
            true => Ok((parameter.name.clone(), parameter.default.clone())),
            false => Ok((parameter.name.clone(), value)),
        };
        self.0.iter().zip(values).map(bind).collect()
    }
}

/// One argument. It ends at a comma, or at a space between two words, outside brackets; quotes
/// around it are dropped.
pub(super) fn argument(scanner: &mut Scanner) -> String {
    let text = scanner.rest();
    let (mut len, mut depth) = (0, 0);
    while let Some(letter) = text[len..].chars().next() {
        let ends_word = |letter: char| is_name_letter(letter) || matches!(letter, '"' | ')' | ']');
        let starts_word =
            |letter: char| is_name_letter(letter) || matches!(letter, '"' | '#' | '%' | '[');
        let separates = || {
            letter.is_whitespace()
                && text[..len].ends_with(ends_word)
                && text[len..].trim_start().starts_with(starts_word)
        };
        if depth <= 0 && (letter == ',' || separates()) {
            break;
        }
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        len += quoted_len(&text[len..]).unwrap_or(letter.len_utf8());
    }
    *scanner = Scanner::new(&text[len..]);
    let whole = text[..len].trim_end();
    whole.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(whole).to_owned()
}

/// Replaces `\name` by its text, `\@` by `serial`, and `\()` by nothing.
pub(super) fn substitute(mut text: &str, bindings: &Bindings, serial: u32) -> Outcome<String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        out += before;
        let name = &after[..after.find(|letter| !is_name_letter(letter)).unwrap_or(after.len())];
        text = if let Some((_, value)) = bindings.iter().find(|(known, _)| known == name) {
            out += value;
            &after[name.len()..]
        } else if let Some(rest) = after.strip_prefix('@') {
            out += &serial.to_string();
            rest
        } else if let Some(rest) = after.strip_prefix("()") {
            rest
        } else {
            out.push('\\');
            after
        };
        if out.len() > MAX_STATEMENT_BYTES {
            return Err("a statement grows past 1 MiB when its macro is expanded".to_owned());
        }
    }
    Ok(out + text)
}
