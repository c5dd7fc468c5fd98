//! Random arithmetic on every kind of integer, float and vector, against the host's compilers.

use std::{env, fmt::Write};

use fastrand::Rng;

use crate::support::{assert_same_lines, compile, is_thorough, run, run_natively, sources};

/// `random` favours the numbers at which arithmetic changes its ways.
const PRELUDE: &str = r#"
#include <stdint.h>
#include <stdio.h>
static uint32_t state = 1, hash;
__attribute__((noinline)) uint32_t random32(void) {
    static const uint32_t edges[] = {0, 0, 1, -1, -1, 0x80000000, 0x7FFFFFFF, 0x8080, 0x7F7F, 31};
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state % 3 ? state : edges[state / 3 % 10];
}
__attribute__((noinline)) void mix(uint32_t word) { hash = (hash ^ word) * 16777619 + (hash >> 15); }
"#;
const FUNCTIONS: usize = 60;

/// Integers of `bits` bits, in a vector unless there is one lane.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    bits: u32,
    lanes: u32,
}

struct Generator {
    rng: Rng,
    /// Whether to use what only clang has: any width, any length and the element-wise built-ins.
    is_for_clang: bool,
    types: Vec<String>,
}

impl Generator {
    fn shape(&mut self, lanes: u32) -> Shape {
        let odd = [3, 7, 17, 24, 31, 33, 48, 63, 65, 96, 127, 128];
        let widths: &[u32] = if self.is_for_clang && lanes == 1 { &odd } else { &[] };
        Shape { bits: *self.rng.choice(&[&[8, 16, 32, 64], widths].concat()).unwrap(), lanes }
    }

    /// The name of a type: `kind` is `u`, `s` or `f`.
    fn name(&mut self, kind: char, Shape { bits, lanes }: Shape) -> String {
        let element = match (kind, bits) {
            ('f', 32) => "float".to_owned(),
            ('f', _) => "double".to_owned(),
            ('u', 8 | 16 | 32 | 64) => format!("uint{bits}_t"),
            (_, 8 | 16 | 32 | 64) => format!("int{bits}_t"),
            ('u', _) => format!("unsigned _BitInt({bits})"),
            _ => format!("_BitInt({bits})"),
        };
        let attribute = match lanes {
            1 => String::new(),
            _ if self.is_for_clang => format!("__attribute__((ext_vector_type({lanes})))"),
            _ => format!("__attribute__((vector_size({})))", bits / 8 * lanes),
        };
        let name = format!("{kind}{bits}x{lanes}");
        let definition = format!("typedef {element} {name} {attribute};\n");
        if !self.types.contains(&definition) {
            self.types.push(definition);
        }
        name
    }

    fn convert(&mut self, value: &str, kind: char, to: Shape) -> String {
        let name = self.name(kind, to);
        if to.lanes == 1 {
            format!("({name})({value})")
        } else {
            format!("__builtin_convertvector({value}, {name})")
        }
    }

    /// An unsigned expression of that shape, in which nothing is undefined.
    fn expression(&mut self, shape: Shape, depth: u32, inputs: &mut Vec<Shape>) -> String {
        let (Shape { bits, lanes }, [u, s]) =
            (shape, ['u', 's'].map(|kind| self.name(kind, shape)));
        if depth == 0 {
            let known = (0..inputs.len()).filter(|&index| inputs[index] == shape);
            let index = self.rng.choice(known.chain([inputs.len()]).collect::<Vec<_>>()).unwrap();
            inputs.extend((index == inputs.len()).then_some(shape));
            return format!("v{index}");
        }
        let [a, b] =
            [depth - 1, self.rng.u32(..depth)].map(|depth| self.expression(shape, depth, inputs));
        let element = self.name('u', Shape { bits, lanes: 1 });
        let number = |number: u64| format!("(({u})(({u}){{0}} + ({element}){number}u))");
        let any = number(self.rng.u64(..) >> self.rng.u32(..64));
        let positive =
            number(self.rng.u64(1..1 << (bits.min(33) - 1)) >> self.rng.u32(..bits.min(32)) | 2);
        let (one, count) = (number(1), number(self.rng.u64(..u64::from(bits))));
        let sign = if self.rng.bool() { &u } else { &s };
        let relation = self.rng.choice(["<", "<=", ">", ">=", "==", "!="]).unwrap();
        let division = self.rng.choice(["/", "%"]).unwrap();
        let mask = |test: String| format!("({u})({}({test}))", if lanes == 1 { "-" } else { "" });
        let body = match self.rng.u32(..16) {
            0 | 1 => format!("a {} b", self.rng.choice(["+", "-", "*", "&", "|", "^"]).unwrap()),
            2 => format!("a {} {any}", self.rng.choice(["+", "*", "&"]).unwrap()),
            3 => format!("({sign})a {division} ({sign})(({u})(b >> {one}) | {one})"),
            4 => format!("({sign})a {division} ({sign}){positive}"),
            5 => format!("a << ({u})(b % {})", number(bits.into())),
            6 => format!("({sign})a >> ({sign})(b % {})", number(bits.into())),
            7 => format!(
                "a << {count} | b >> {one} >> ({u})({} - {count})",
                number((bits - 1).into())
            ),
            8 => {
                let test = mask(format!("({sign})a {relation} ({sign})b"));
                let both = format!("({test} & {})", mask(format!("a != {any}")));
                let test = if self.rng.bool() { both } else { test };
                format!("({test} & a) | (~{test} & b)")
            }
            9 | 10 => {
                let other = self.shape(lanes);
                let kind = self.rng.choice(['u', 's']).unwrap();
                let value = format!(
                    "({}){}",
                    self.name(kind, other),
                    self.expression(other, depth - 1, inputs)
                );
                format!("a ^ {}", self.convert(&value, 'u', shape))
            }
            11 if (16..=64).contains(&bits) => {
                let float = Shape { bits: self.rng.choice([32, 64]).unwrap(), lanes };
                let shift = number((bits - 7).into());
                let [x, y] = ["a", "b"].map(|it| {
                    self.convert(&format!("({s})(({s}){it} >> ({s}){shift})"), 'f', float)
                });
                let value =
                    format!("{x} {} ({y} + 0.25f)", self.rng.choice(["+", "-", "*", "/"]).unwrap());
                self.convert(&value, 's', shape)
            }
            12 if lanes > 1 => {
                let order: Vec<_> =
                    (0..lanes).map(|_| self.rng.u32(..2 * lanes).to_string()).collect();
                format!("__builtin_shufflevector(a, b, {})", order.join(", "))
            }
            13 if lanes > 1 => format!("(a[b[0] % {lanes}] = b[a[1] % {lanes}], a)"),
            14 if lanes > 1 && lanes.is_power_of_two() => {
                let width = self.rng.choice([8, 16, 32, 64]).unwrap().min(bits * lanes);
                let other = Shape { bits: width, lanes: bits * lanes / width };
                format!("a + ({u}){}", self.expression(other, depth - 1, inputs))
            }
            15 if lanes > 1 && self.is_for_clang => match self.rng.u32(..3) {
                0 => format!(
                    "a + __builtin_reduce_{}(b)",
                    self.rng.choice(["add", "max", "xor"]).unwrap()
                ),
                _ => {
                    let name = self.rng.choice(["min", "max", "add_sat", "sub_sat"]).unwrap();
                    format!("__builtin_elementwise_{name}(({sign})a, ({sign})b)")
                }
            },
            12 | 13 if lanes == 1 && bits <= 64 => {
                let name = self.rng.choice(["add", "sub", "mul"]).unwrap();
                format!(
                    "({{ {sign} c; mix(__builtin_{name}_overflow(({sign})a, ({sign})b, &c) != 0 ? 5 : 9); c; }})"
                )
            }
            14 | 15 if lanes == 1 => {
                let name = self.rng.choice(["clzll", "ctzll", "popcountll", "bswap64"]).unwrap();
                format!("a ^ __builtin_{name}((uint64_t)b | 1ull << {})", self.rng.u32(..64))
            }
            _ => "~a - b".to_owned(),
        };
        format!("({{ {u} x = {a}; {u} y = {b}; {u} a = x, b = y; ({u})({body}); }})")
    }

    /// A function that computes an expression, and one that prints a hash of its results.
    fn functions(&mut self, index: usize) -> String {
        let lengths: &[u32] =
            if self.is_for_clang { &[1, 1, 1, 1, 2, 3, 4, 6, 8, 16] } else { &[1, 1, 2, 4, 8, 16] };
        let lanes = *self.rng.choice(lengths).unwrap();
        let (shape, mut inputs) = (self.shape(lanes), Vec::new());
        let (result, expression) = (self.name('u', shape), self.expression(shape, 3, &mut inputs));
        let lane = |shape: Shape| if shape.lanes == 1 { "" } else { "[lane]" };
        let each = |Shape { bits, lanes }| {
            format!(
                "for (int lane = 0; lane < {lanes}; lane++) for (int bit = 0; bit < {bits}; bit += 32)"
            )
        };
        let (mut parameters, mut arguments, mut setup) = (Vec::new(), Vec::new(), String::new());
        for (number, &input) in inputs.iter().enumerate() {
            let [name, element] =
                [input, Shape { lanes: 1, ..input }].map(|shape| self.name('u', shape));
            let (each, lane) = (each(input), lane(input));
            writeln!(
                setup,
                "{name} v{number} = {{0}}; {each} v{number}{lane} |= ({element})random32() << bit;"
            )
            .unwrap();
            parameters.push(format!("{name} v{number}"));
            arguments.push(format!("v{number}"));
        }
        let (parameters, arguments) = (parameters.join(", "), arguments.join(", "));
        let (each, lane) = (each(shape), lane(shape));
        format!(
            "__attribute__((noinline)) {result} f{index}({parameters}) {{ return {expression}; }}
            __attribute__((noinline)) void test{index}(void) {{
                hash = 0;
                for (int turn = 0; turn < 40; turn++) {{
                    {setup} {result} r = f{index}({arguments}); {each} mix(r{lane} >> bit);
                }}
                printf(\"f{index} %x\\n\", (unsigned)hash);
            }}\n"
        )
    }
}

fn compare_with(compiler: &str) {
    for seed in 0..if is_thorough() { 12 } else { 2 } {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            is_for_clang: compiler != "gcc",
            types: Vec::new(),
        };
        let functions: String = (0..FUNCTIONS).map(|index| generator.functions(index)).collect();
        let calls: String = (0..FUNCTIONS).map(|index| format!("test{index}();")).collect();
        let text = format!(
            "{PRELUDE}{}{functions}int main(void) {{ {calls} }}\n",
            generator.types.concat()
        );
        let (folder, paths) = sources(&[("generated.c", &text)]);
        // A failure leaves the program where its message says.
        let folder = folder.keep();
        let native = run_natively(compiler, &paths[0], "-O0 -fwrapv");
        assert_eq!(native.lines().count(), FUNCTIONS);
        for level in ["-O2", "-O0"] {
            let context = format!("{} at {level}", paths[0].display());
            let program = compile(&paths, &format!("{level} -w -fwrapv -ffp-contract=off"));
            let ours = program.and_then(|program| run(&program, false, &[]));
            assert_same_lines(
                &ours.unwrap_or_else(|error| panic!("{context}: {error}")),
                &native,
                &context,
            );
        }
        std::fs::remove_dir_all(folder).unwrap();
    }
}

#[test]
fn standard_integers_and_vectors_agree_with_gcc() {
    compare_with("gcc");
}

#[test]
fn odd_widths_and_lengths_agree_with_clang_for_the_host() {
    compare_with(&env::var("COREFIELD_CLANG").unwrap_or("clang-19".to_owned()));
}
