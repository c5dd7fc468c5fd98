//! The directives that define data, symbols and sections.

use super::{
    Assembler, Outcome,
    expression::Expression,
    scanner::{Scanner, excerpt},
    sections::{MAX_BYTES, Patch, Tail, data_bytes},
    symbols::Definition,
};

impl Assembler {
    /// Carries out the directive `name`, which is in lower case.
    pub(super) fn directive(&mut self, name: &str, scanner: &mut Scanner) -> Outcome {
        match name {
            ".text" | ".data" | ".bss" => self.switch_section(name, None)?,
            ".section" | ".sect" | ".pushsection" => {
                self.pushed.extend((name == ".pushsection").then_some(self.current));
                return self.section(scanner);
            }
            ".popsection" => {
                self.current = self.pushed.pop().ok_or("no `.pushsection` comes before this")?
            }
            ".previous" => std::mem::swap(&mut self.current, &mut self.previous),

            ".global" | ".globl" | ".weak" => self.list(scanner, |this, scanner| {
                let symbol = scanner.name()?.to_owned();
                this.symbols.weak.extend((name == ".weak").then(|| symbol.clone()));
                this.symbols.globals.insert(symbol);
                Ok(())
            })?,
            ".set" | ".equ" | ".equiv" => {
                let symbol = scanner.name()?;
                scanner.expect(",")?;
                if name == ".equiv" && self.symbols.is_defined(symbol) {
                    return Err(format!("`{symbol}` is already defined"));
                }
                self.assign(symbol, scanner)?;
            }
            ".comm" | ".lcomm" => self.common(scanner)?,

            ".byte" => self.integers(1, scanner)?,
            ".hword" | ".short" | ".2byte" => self.integers(2, scanner)?,
            ".word" | ".int" | ".long" | ".4byte" => self.integers(4, scanner)?,
            ".quad" | ".8byte" => self.integers(8, scanner)?,
            ".float" | ".single" | ".double" => {
                self.list(scanner, |this, scanner| this.real(name == ".double", scanner))?
            }
            ".ascii" | ".asciz" | ".string" => self.list(scanner, |this, scanner| {
                let mut bytes = scanner.string()?;
                while scanner.rest().starts_with('"') {
                    bytes.extend(scanner.string()?);
                }
                bytes.extend((name != ".ascii").then_some(0));
                this.emit(&bytes, 1)
            })?,
            ".space" | ".skip" | ".zero" => {
                let (count, fill) = (self.count(scanner)?, self.option(scanner)?);
                self.emit(&data_bytes(fill.unwrap_or(0), 1)?, count)?;
            }
            ".fill" => {
                let (count, size, value) =
                    (self.count(scanner)?, self.option(scanner)?, self.option(scanner)?);
                let item = u64::from(value.unwrap_or(0) as u32).to_le_bytes();
                self.emit(&item[..size.unwrap_or(1).clamp(0, 8) as usize], count)?;
            }

            ".align" | ".p2align" | ".p2alignw" | ".p2alignl" | ".balign" | ".balignw"
            | ".balignl" => {
                let amount = self.count(scanner)?;
                let boundary = if name.starts_with(".b") { amount } else { 1 << amount.min(32) };
                let size = match name.chars().last() {
                    Some('w') => 2,
                    Some('l') => 4,
                    _ => 1,
                };
                let fill = self.option(scanner)?.map(|fill| data_bytes(fill, size)).transpose()?;
                let most = self.option(scanner)?.and_then(|most| u32::try_from(most).ok());
                self.align(boundary, fill, most.filter(|&most| most > 0).unwrap_or(u32::MAX))?;
            }
            ".org" => {
                let (offset, fill) = (self.expression(scanner)?, self.option(scanner)?);
                self.end_fragment(Tail::Origin { offset, fill: fill.unwrap_or(0) as u8 });
            }

            ".error" | ".err" => {
                let text = scanner
                    .string()
                    .unwrap_or_else(|_| b"the source asks for an error here".to_vec());
                return Err(excerpt(&String::from_utf8_lossy(&text)));
            }
            // These matter only to linkers and debuggers.
            ".type" | ".size" | ".file" | ".ident" | ".loc" | ".cpu" | ".code" | ".local"
            | ".extern" | ".hidden" | ".protected" | ".internal" | ".func" | ".endfunc" => {
                return Ok(());
            }
            _ if name.starts_with(".cfi_") => return Ok(()),
            _ => return Err(format!("unknown directive `{}`", excerpt(name))),
        }
        scanner.expect_end()
    }

    /// `symbol = expression`.
    pub(super) fn assign(&mut self, symbol: &str, scanner: &mut Scanner) -> Outcome {
        let value = self.expression(scanner)?;
        if symbol == "." {
            self.end_fragment(Tail::Origin { offset: value, fill: 0 });
            return Ok(());
        }
        self.symbols.define(symbol, Definition::Value(value))
    }

    fn list(
        &mut self,
        scanner: &mut Scanner,
        item: impl Fn(&mut Self, &mut Scanner) -> Outcome,
    ) -> Outcome {
        let mut more = !scanner.is_done();
        while more {
            item(self, scanner)?;
            more = scanner.take(",");
        }
        Ok(())
    }

    fn count(&mut self, scanner: &mut Scanner) -> Outcome<u64> {
        let count = self.number(scanner)?;
        u64::try_from(count).map_err(|_| format!("a size cannot be negative, and this is {count}"))
    }

    /// A further argument, which may be left empty or out.
    fn option(&mut self, scanner: &mut Scanner) -> Outcome<Option<i64>> {
        let given = scanner.take(",") && !scanner.rest().starts_with(',');
        given.then(|| self.number(scanner)).transpose()
    }

    fn section(&mut self, scanner: &mut Scanner) -> Outcome {
        let name = match scanner.rest().starts_with('"') {
            true => String::from_utf8_lossy(&scanner.string()?).into_owned(),
            false => {
                scanner.take_while(|letter| letter != ',' && !letter.is_whitespace()).to_owned()
            }
        };
        if name.is_empty() {
            return Err(scanner.expected("a section's name"));
        }
        let flags = scanner.take(",").then(|| scanner.string()).transpose()?;
        self.switch_section(&name, flags.as_deref())
    }

    fn common(&mut self, scanner: &mut Scanner) -> Outcome {
        let symbol = scanner.name()?;
        scanner.expect(",")?;
        let (size, boundary) = (self.count(scanner)?, self.option(scanner)?);
        let saved = (self.current, self.previous);
        self.switch_section(".bss", None)?;
        let natural = 1 << size.clamp(1, 8).ilog2();
        self.align(boundary.map_or(natural, |boundary| boundary as u64), None, u32::MAX)?;
        let here = self.here();
        self.symbols.define(symbol, here)?;
        self.emit(&[0], size)?;
        (self.current, self.previous) = saved;
        Ok(())
    }

    fn align(&mut self, boundary: u64, fill: Option<Vec<u8>>, most: u32) -> Outcome {
        if !boundary.max(1).is_power_of_two() || boundary > MAX_BYTES {
            return Err(format!(
                "an alignment is a power of two up to 32 MiB, and this is {boundary}"
            ));
        }
        if boundary > 1 {
            let (boundary, section) = (boundary as u32, &mut self.sections[self.current]);
            section.alignment = section.alignment.max(boundary);
            self.end_fragment(Tail::Align { boundary, fill, most });
        }
        Ok(())
    }

    fn integers(&mut self, size: usize, scanner: &mut Scanner) -> Outcome {
        self.list(scanner, |this, scanner| match this.expression(scanner)? {
            Expression::Number(value) => this.emit(&data_bytes(value, size)?, 1),
            later => {
                this.fix_up(Patch::Data(size), later);
                this.emit(&[0], size as u64)
            }
        })
    }

    fn real(&mut self, double: bool, scanner: &mut Scanner) -> Outcome {
        let text = scanner.take_while(|letter| letter != ',').trim_end();
        let digits = ["0f", "0F", "0d", "0D"]
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix))
            .unwrap_or(text);
        let bytes = match double {
            true => digits.parse().map(|value: f64| value.to_le_bytes().to_vec()),
            false => digits.parse().map(|value: f32| value.to_le_bytes().to_vec()),
        };
        let bytes =
            bytes.map_err(|_| format!("`{}` is not a floating-point number", excerpt(text)));
        self.emit(&bytes?, 1)
    }
}
