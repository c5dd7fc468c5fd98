//! A comparison of two formulas that a point must meet, such as `1 / seconds >= 30`.

use super::Formula;

type Test = fn(&f64, &f64) -> bool;

/// A sign comes before any that it starts with.
const SIGNS: [(&str, Test); 6] = [
    ("<=", f64::le),
    (">=", f64::ge),
    ("==", f64::eq),
    ("!=", f64::ne),
    ("<", f64::lt),
    (">", f64::gt),
];

#[derive(Clone, Debug)]
pub(crate) struct Constraint {
    /// As the file has it.
    pub text: String,
    sides: [Formula; 2],
    test: Test,
}

impl Constraint {
    pub fn parse(text: &str) -> Result<Self, String> {
        let split = |&(sign, test): &(&str, Test)| Some((text.split_once(sign)?, test));
        let Some(((left, right), test)) = SIGNS.iter().find_map(split) else {
            return Err("it needs one of < <= > >= == !=, as in \"1 / seconds >= 30\"".to_owned());
        };
        if [left, right].iter().any(|side| side.contains(['<', '>', '='])) {
            return Err("it may hold one comparison only; give several as a list".to_owned());
        }
        let sides = [Formula::parse(left)?, Formula::parse(right)?];
        Ok(Self { text: text.trim().to_owned(), sides, test })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sides.iter().flat_map(Formula::names)
    }

    /// A point that has no number for either side does not meet it.
    pub fn is_met(&self, of: &impl Fn(&str) -> Option<f64>) -> bool {
        let [left, right] = self.sides.each_ref().map(|side| side.value(of));
        left.zip(right).is_some_and(|(left, right)| (self.test)(&left, &right))
    }
}

#[cfg(test)]
mod tests {
    use super::Constraint;

    #[test]
    fn each_sign_holds_where_it_should() {
        for (sign, expected) in [
            ("<", [true, false, false]),
            ("<=", [true, true, false]),
            ("==", [false, true, false]),
            ("!=", [true, false, true]),
            (">=", [false, true, true]),
            (">", [false, false, true]),
        ] {
            let constraint = Constraint::parse(&format!("x {sign} 1 + 1")).unwrap();
            assert_eq!([1.0, 2.0, 3.0].map(|x| constraint.is_met(&|_| Some(x))), expected);
            assert!(!constraint.is_met(&|_| None));
        }
    }
}
