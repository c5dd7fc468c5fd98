//! Arithmetic on a point's columns, such as `grid.size^2 * 0.02 + ocm.bytes / 1e6`.

/// This also bounds how deep parsing recurses.
const MAX_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) enum Formula {
    Number(f64),
    Name(String),
    Operation(char, Box<[Formula; 2]>),
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a formula is at most {MAX_BYTES} bytes"));
        }
        let mut parser = Parser(text.trim_start());
        let formula = parser.sum()?;
        if parser.0.is_empty() { Ok(formula) } else { Err(parser.expected("one of + - * / ^")) }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Operation(_, operands) => operands.iter().flat_map(Self::names).collect(),
        }
    }

    /// Its value, unless a name has none or the arithmetic gives no finite number.
    pub fn value(&self, of: &impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Name(name) => of(name)?,
            Self::Operation(operator, operands) => {
                let (left, right) = (operands[0].value(of)?, operands[1].value(of)?);
                match operator {
                    '+' => left + right,
                    '-' => left - right,
                    '*' => left * right,
                    '/' => left / right,
                    _ => left.powf(right),
                }
            }
        };
        value.is_finite().then_some(value)
    }

    fn operation(operator: char, left: Self, right: Self) -> Self {
        Self::Operation(operator, Box::new([left, right]))
    }
}

/// The text that is left, which starts with no space.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn take(&mut self, any_of: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|&next| any_of.contains(next))?;
        self.0 = self.0[1..].trim_start();
        Some(next)
    }

    fn expected(&self, what: &str) -> String {
        match self.0 {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest}`"),
        }
    }

    fn chain(
        &mut self,
        operators: &str,
        operand: fn(&mut Self) -> Result<Formula, String>,
    ) -> Result<Formula, String> {
        let mut left = operand(self)?;
        while let Some(operator) = self.take(operators) {
            left = Formula::operation(operator, left, operand(self)?);
        }
        Ok(left)
    }

    fn sum(&mut self) -> Result<Formula, String> {
        self.chain("+-", |parser| parser.chain("*/", Self::power))
    }

    fn power(&mut self) -> Result<Formula, String> {
        if self.take("-").is_some() {
            return Ok(Formula::operation('-', Formula::Number(0.0), self.power()?));
        }
        let base = self.atom()?;
        match self.take("^") {
            Some(operator) => Ok(Formula::operation(operator, base, self.power()?)),
            None => Ok(base),
        }
    }

    fn atom(&mut self) -> Result<Formula, String> {
        if self.take("(").is_some() {
            let inner = self.sum()?;
            return self.take(")").map(|_| inner).ok_or_else(|| self.expected("`)`"));
        }
        let is_number = self.0.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let ends = |&(at, letter): &(usize, char)| {
            let in_exponent = is_number && self.0[..at].ends_with(['e', 'E']);
            !(letter.is_alphanumeric()
                || "_.".contains(letter)
                || in_exponent && "+-".contains(letter))
        };
        let length = self.0.char_indices().find(ends).map_or(self.0.len(), |(at, _)| at);
        let (word, rest) = self.0.split_at(length);
        let atom = match word.replace('_', "").parse() {
            Ok(number) if is_number => Formula::Number(number),
            _ if is_number || word.is_empty() => return Err(self.expected("a number or a name")),
            _ => Formula::Name(word.to_owned()),
        };
        self.0 = rest.trim_start();
        Ok(atom)
    }
}

#[cfg(test)]
mod tests {
    use super::Formula;

    #[test]
    fn precedence_is_that_of_mathematics() {
        let of = |name: &str| (name == "grid.size").then_some(8.0);
        for (text, value) in [
            ("1 + 2 * 3", Some(7.0)),
            ("(1 + 2) * 3", Some(9.0)),
            ("8 - 2 - 1", Some(5.0)),
            ("2^3^2", Some(512.0)),
            ("-grid.size^2", Some(-64.0)),
            ("grid.size-1 + 2.5e-1 * 1_000", Some(257.0)),
            ("2^-1", Some(0.5)),
            ("1 / 0", None),
            ("missing + 1", None),
        ] {
            assert_eq!(Formula::parse(text).unwrap().value(&of), value, "{text}");
        }
    }

    #[test]
    fn mistakes_say_where_they_are() {
        for (text, error) in [
            ("1 +", "expected a number or a name at the end"),
            ("(1", "expected `)` at the end"),
            ("a × b", "expected one of + - * / ^ at `× b`"),
            ("2 ** 3", "expected a number or a name at `* 3`"),
        ] {
            assert_eq!(Formula::parse(text).unwrap_err(), error);
        }
    }
}
