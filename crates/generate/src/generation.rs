//! What a generation made and what it cost, for the terminal and for the run record.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use corefield_epu::{Class, Config, Profile};
use corefield_graph::report::Row;
use corefield_network::DecodedStep;
use serde_json::{Value, json};

use crate::Options;

/// A longer generation shows this many of its tokens on the terminal, evenly spaced.
const SHOWN_TOKENS: usize = 64;
const SHOWN_OPERATORS: usize = 6;
const TEXT_WIDTH: usize = 18;

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// It has all the tokens that were asked for.
    Length,
    /// The model ended its text.
    EndOfText,
    /// The user stopped it.
    Interrupted,
    /// It had an error.
    Failed,
}

/// One generated token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: u32,
    /// The text that it completes, which is empty for a special token or a part of a character.
    pub text: String,
    /// The tokens that came before it, those of the prompt included.
    pub context: usize,
    /// What the chip did to make it. For the first token, that is the whole prompt.
    pub profile: Profile,
    /// The relative error of its logits against the float run.
    pub error: Option<f64>,
}

/// The text of one run, and the cost of each token. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generation {
    /// In order.
    pub tokens: Vec<Token>,
    /// Why there are no more.
    pub stop: Stop,
    /// What the weights take on the simulated machine.
    pub weight_bytes: usize,
    /// What the cache of keys and values takes there.
    pub cache_bytes: usize,
    machine: String,
    area_mm2: f64,
    options: Options,
    prompt_tokens: usize,
    /// The cycles of runs whose formats were not accurate enough, and which were made again.
    discarded_cycles: u64,
    last_layers: Vec<Row>,
}

/// The layers of one token that have the same first operator and the same format.
#[derive(Default)]
struct OperatorCost {
    layers: usize,
    cycles: [u64; Class::ALL.len()],
    ddr_bytes: u64,
}

impl OperatorCost {
    fn total_cycles(&self) -> u64 {
        self.cycles.iter().sum()
    }
}

/// The tokens after the first, which show the steady cost of decoding.
struct Decoding {
    count: f64,
    sum: Profile,
}

impl Decoding {
    fn tokens_per_second(&self) -> f64 {
        self.count / self.sum.seconds()
    }

    fn ddr_bytes_per_token(&self) -> f64 {
        self.sum.ddr_bytes() as f64 / self.count
    }

    fn joules_per_token(&self) -> f64 {
        self.sum.energy().joules() / self.count
    }
}

impl Generation {
    pub(crate) fn new(chip: &Config, options: &Options, prompt_tokens: usize) -> Self {
        Self {
            tokens: Vec::new(),
            stop: Stop::Failed,
            weight_bytes: 0,
            cache_bytes: 0,
            machine: chip.name.clone(),
            area_mm2: chip.area().mm2(),
            options: options.clone(),
            prompt_tokens,
            discarded_cycles: 0,
            last_layers: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, id: u32, text: String, step: &DecodedStep) {
        let context = self.prompt_tokens + self.tokens.len();
        let (profile, error) = (step.profile.clone(), step.error);
        self.tokens.push(Token { id, text, context, profile, error });
        self.discarded_cycles += step.discarded.cycles();
    }

    /// Takes the layers of the last token's step.
    pub(crate) fn note_layers(&mut self, step: &DecodedStep) {
        self.last_layers = step.report().rows().to_vec();
    }

    /// The text after the prompt.
    pub fn text(&self) -> String {
        self.tokens.iter().map(|token| token.text.as_str()).collect()
    }

    fn decoding(&self) -> Option<Decoding> {
        let later = self.tokens.iter().skip(1).map(|token| token.profile.clone());
        Some(Decoding { count: later.len() as f64, sum: later.reduce(|sum, own| sum + own)? })
    }

    fn error(&self) -> Option<f64> {
        self.tokens.iter().flat_map(|token| token.error).reduce(f64::max)
    }

    /// The last token's layers by operator and format, the slowest first.
    fn operators(&self) -> Vec<((&str, &str), OperatorCost)> {
        let mut costs = BTreeMap::<_, OperatorCost>::new();
        for Row { names, format, fields, .. } in &self.last_layers {
            let count = |table: &str, name: &str| fields[table][name].as_u64().unwrap_or_default();
            let operator = names[0].1.trim_start_matches("com.microsoft.");
            let cost = costs.entry((operator, format.as_str())).or_default();
            cost.layers += 1;
            cost.ddr_bytes += count("bytes", "ddr_to_ocm") + count("bytes", "ocm_to_ddr");
            for (cycles, class) in cost.cycles.iter_mut().zip(Class::ALL) {
                *cycles += count("cycles", class.name());
            }
        }
        let mut costs = Vec::from_iter(costs);
        costs.sort_by_key(|(_, cost)| Reverse(cost.total_cycles()));
        costs
    }

    /// The generation as it stands under `generate` in a run record.
    pub fn to_json(&self) -> Value {
        let classes = |cycles: [u64; 6]| {
            Value::from_iter(Class::ALL.map(Class::name).into_iter().zip(cycles))
        };
        let token = |Token { id, text, context, profile, error }: &Token| {
            json!({
                "id": id,
                "text": text,
                "context": context,
                "total_cycles": profile.cycles(),
                "cycles": classes(Class::ALL.map(|class| profile.cycles_in(class))),
                "seconds": profile.seconds(),
                "ddr_bytes": profile.ddr_bytes(),
                "macs": profile.macs(),
                "joules": profile.energy().joules(),
                "limit": profile.limit(),
                "error": error,
            })
        };
        let operator = |((operator, format), cost): ((&str, &str), OperatorCost)| {
            json!({
                "operator": operator,
                "format": format,
                "layers": cost.layers,
                "total_cycles": cost.total_cycles(),
                "cycles": classes(cost.cycles),
                "ddr_bytes": cost.ddr_bytes,
            })
        };
        let decoding = self.decoding();
        let decoding = decoding.as_ref();
        json!({
            "prompt": self.options.prompt,
            "prompt_tokens": self.prompt_tokens,
            "seed": self.options.seed,
            "temperature": self.options.temperature,
            "text": self.text(),
            "generated_tokens": self.tokens.len(),
            "stop": <&str>::from(self.stop),
            "seconds_to_first_token": self.tokens.first().map(|token| token.profile.seconds()),
            "tokens_per_second": decoding.map(Decoding::tokens_per_second),
            "ddr_bytes_per_token": decoding.map(Decoding::ddr_bytes_per_token),
            "joules_per_token": decoding.map(Decoding::joules_per_token),
            "limit": decoding.map(|decoding| decoding.sum.limit()),
            "weight_bytes": self.weight_bytes,
            "cache_bytes": self.cache_bytes,
            "discarded_cycles": self.discarded_cycles,
            "error": self.error(),
            "tokens": Value::from_iter(self.tokens.iter().map(token)),
            "operators": Value::from_iter(self.operators().into_iter().map(operator)),
        })
    }

    fn write_tokens(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "token {:TEXT_WIDTH$} context      cycles        ms", "text")?;
        writeln!(f, "  tokens/s    DDR MB        mJ limit")?;
        let (count, shown) = (self.tokens.len(), self.tokens.len().min(SHOWN_TOKENS));
        for index in (0..shown).map(|row| row * (count - 1) / (shown - 1).max(1)) {
            let Token { text, context, profile, .. } = &self.tokens[index];
            let (text, seconds) = (format!("{text:?}"), profile.seconds());
            let rate = if index == 0 { String::new() } else { format!("{:.1}", seconds.recip()) };
            writeln!(
                f,
                "{:5} {text:TEXT_WIDTH$.TEXT_WIDTH$} {context:7} {:11} {:9.3} {rate:>9} {:9.3} {:9.3} {:>5}",
                index + 1,
                profile.cycles(),
                seconds * 1e3,
                profile.ddr_bytes() as f64 / 1e6,
                profile.energy().joules() * 1e3,
                profile.limit(),
            )?;
        }
        if shown < count {
            writeln!(f, "these are {shown} of {count} tokens; --record and --report have all")?;
        }
        Ok(())
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, prompt_tokens, .. } = self;
        let (Some(first), Some(last)) = (self.tokens.first(), self.tokens.last()) else {
            return write!(f, "{machine}: no token was made");
        };
        self.write_tokens(f)?;
        let share = |((operator, format), cost): &((&str, &str), OperatorCost)| {
            let percent = 100.0 * cost.total_cycles() as f64 / last.profile.cycles() as f64;
            format!("{} ({format}) {percent:.0} %", operator.escape_debug())
        };
        let shares = Vec::from_iter(self.operators().iter().take(SHOWN_OPERATORS).map(share));
        writeln!(f, "\nthe last token's cycles: {}", shares.join(", "))?;
        write!(f, "{machine}: {:.3} ms to the first token, ", first.profile.seconds() * 1e3)?;
        writeln!(f, "after a prompt of {prompt_tokens}")?;
        if let Some(decoding) = self.decoding() {
            let (rate, limit) = (decoding.tokens_per_second(), decoding.sum.limit());
            write!(f, "then {rate:.1} tokens a second, limited by {limit}; each takes ")?;
            write!(f, "{:.3} MB of DDR traffic and ", decoding.ddr_bytes_per_token() / 1e6)?;
            writeln!(f, "about {:.3} mJ", decoding.joules_per_token() * 1e3)?;
        }
        let [weights, cache] = [self.weight_bytes, self.cache_bytes].map(|own| own as f64 / 1e6);
        write!(f, "the weights take {weights:.3} MB and the cache {cache:.3} MB; ")?;
        write!(f, "the chip has about {:.1} square millimetres", self.area_mm2)?;
        match self.error() {
            Some(error) => write!(f, "\nerror of the logits: at most {:.2} %", 100.0 * error),
            None => Ok(()),
        }
    }
}
