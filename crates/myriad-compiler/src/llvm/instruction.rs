//! LLVM's instructions.

use super::{
    Operand, Result, Term, Ty,
    lexer::{Parser, Token, unescape},
    operand::Attributes,
};

#[derive(Clone, Debug)]
pub(crate) struct Instruction<'a> {
    /// The local that it defines.
    pub result: Option<usize>,
    pub kind: Kind<'a>,
    /// Its `DILocation`.
    pub location: Option<u32>,
    /// The node that describes the loop which this branch closes.
    pub loop_node: Option<u32>,
}

/// What an instruction or a constant expression does. A label is the number of a local.
#[derive(Clone, Debug)]
pub(crate) enum Kind<'a> {
    /// The opcode and the operands.
    Binary(&'a str, Operand<'a>, Operand<'a>),
    Negate(Operand<'a>),
    /// The predicate and the operands, which are integers or floats.
    Compare(&'a str, Operand<'a>, Operand<'a>),
    /// The opcode, the operand and the new type.
    Cast(&'a str, Operand<'a>, Ty),
    Select([Operand<'a>; 3]),
    /// `getelementptr`: the type pointed at, the pointer and the indices.
    Offset(Ty, Operand<'a>, Vec<Operand<'a>>),
    ExtractElement(Operand<'a>, Operand<'a>),
    InsertElement([Operand<'a>; 3]),
    Shuffle([Operand<'a>; 3]),
    ExtractValue(Operand<'a>, Vec<u64>),
    InsertValue(Operand<'a>, Operand<'a>, Vec<u64>),
    Alloca {
        ty: Ty,
        count: Option<Operand<'a>>,
        alignment: u32,
    },
    Load {
        ty: Ty,
        pointer: Operand<'a>,
        is_volatile: bool,
        is_atomic: bool,
    },
    Store {
        value: Operand<'a>,
        pointer: Operand<'a>,
        is_volatile: bool,
        is_atomic: bool,
    },
    /// `atomicrmw`: the operation, the pointer and the operand.
    Update(&'a str, Operand<'a>, Operand<'a>),
    /// `cmpxchg`: the pointer, the expected value and the new one.
    Exchange([Operand<'a>; 3]),
    Fence,
    /// `va_arg`: the address of the list, and the type to take from it.
    NextArgument(Operand<'a>, Ty),
    Call(Call<'a>),
    /// Inline assembly without instructions: its type, its constraints and its arguments.
    EmptyAssembly(Ty, &'a str, Vec<Operand<'a>>),
    Phi(Ty, Vec<(Operand<'a>, usize)>),
    Return(Option<Operand<'a>>),
    Jump(usize),
    Branch(Operand<'a>, [usize; 2]),
    /// The value, the default and the cases.
    Switch(Operand<'a>, usize, Vec<(u128, usize)>),
    /// A computed `goto`, with the address of each label that it may go to.
    IndirectBranch(Operand<'a>, Vec<(u128, usize)>),
    Unreachable,
    /// Something that could not be read, and why.
    Unsupported(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Call<'a> {
    pub callee: Operand<'a>,
    pub result: Ty,
    pub arguments: Vec<Operand<'a>>,
    /// Those of each argument.
    pub attributes: Vec<Attributes>,
    /// If the caller takes the callee to be variadic, the number of its named parameters.
    pub named: Option<usize>,
}

impl Kind<'_> {
    /// The labels that a terminator may go to.
    pub fn successors(&self) -> Vec<usize> {
        let labels = |cases: &[(u128, usize)]| cases.iter().map(|case| case.1).collect();
        match self {
            Self::Jump(label) => vec![*label],
            Self::Branch(_, labels) => labels.to_vec(),
            Self::Switch(_, default, cases) => [labels(cases), vec![*default]].concat(),
            Self::IndirectBranch(_, cases) => labels(cases),
            _ => Vec::new(),
        }
    }
}

impl<'a> Parser<'a> {
    /// Reads the instruction that is all of `text`, in the function of that name.
    pub fn instruction(&mut self, text: &'a str, function: &str) -> Instruction<'a> {
        self.restart(text);
        let mut result = None;
        if let Token::Local(name) = self.token {
            result = Some(self.local(name));
            self.advance();
            self.advance();
        }
        let kind = self.word().and_then(|opcode| match opcode {
            "indirectbr" => self.indirect_branch(function),
            _ => self.kind(opcode),
        });
        let (location, loop_node) = (self.attachment("dbg"), self.attachment("llvm.loop"));
        Instruction { result, kind: kind.unwrap_or_else(Kind::Unsupported), location, loop_node }
    }

    pub fn kind(&mut self, opcode: &'a str) -> Result<Kind<'a>> {
        Ok(match opcode {
            "add" | "sub" | "mul" | "udiv" | "sdiv" | "urem" | "srem" | "shl" | "lshr" | "ashr"
            | "and" | "or" | "xor" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem" => {
                // An `or` of numbers that share no bit is a sum, whose offset may be folded.
                let opcode = if self.keyword("disjoint") { "add" } else { opcode };
                let (a, b) = self.pair()?;
                Kind::Binary(opcode, a, b)
            }
            "fneg" => Kind::Negate(self.operand()?),
            "icmp" | "fcmp" => {
                const FLAGS: [&str; 9] = [
                    "samesign", "fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc",
                ];
                while FLAGS.iter().any(|flag| self.keyword(flag)) {}
                let (predicate, (a, b)) = (self.word()?, self.pair()?);
                Kind::Compare(predicate, a, b)
            }
            "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "fptoui" | "fptosi" | "uitofp"
            | "sitofp" | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast" | "addrspacecast" => {
                Kind::Cast(opcode, self.operand()?, self.ty()?)
            }
            "freeze" => {
                let operand = self.operand()?;
                Kind::Cast("bitcast", operand.clone(), operand.ty)
            }
            "select" => Kind::Select(self.triple()?),
            "getelementptr" => {
                let (ty, pointer, mut indices) = (self.ty()?, self.next_operand()?, Vec::new());
                while self.has_more() {
                    indices.push(self.next_operand()?);
                }
                Kind::Offset(ty, pointer, indices)
            }
            "extractelement" => Kind::ExtractElement(self.operand()?, self.next_operand()?),
            "insertelement" => Kind::InsertElement(self.triple()?),
            "shufflevector" => Kind::Shuffle(self.triple()?),
            "extractvalue" => Kind::ExtractValue(self.operand()?, self.indices()?),
            "insertvalue" => {
                Kind::InsertValue(self.operand()?, self.next_operand()?, self.indices()?)
            }
            "alloca" => {
                let ty = self.ty()?;
                let count = self.has_more().then(|| self.next_operand()).transpose()?;
                Kind::Alloca { ty, count, alignment: self.alignment().unwrap_or(16) }
            }
            "load" | "store" => {
                let (is_atomic, is_volatile) = (self.keyword("atomic"), self.keyword("volatile"));
                if opcode == "load" {
                    Kind::Load {
                        ty: self.ty()?,
                        pointer: self.next_operand()?,
                        is_volatile,
                        is_atomic,
                    }
                } else {
                    let (value, pointer) = (self.operand()?, self.next_operand()?);
                    Kind::Store { value, pointer, is_volatile, is_atomic }
                }
            }
            "atomicrmw" => {
                self.keyword("volatile");
                Kind::Update(self.word()?, self.operand()?, self.next_operand()?)
            }
            "cmpxchg" => Kind::Exchange(self.triple()?),
            // A fence within one thread only restrains the optimiser.
            "fence" if self.keyword("syncscope") => Kind::EmptyAssembly(Ty::Void, "", Vec::new()),
            "fence" => Kind::Fence,
            "va_arg" => {
                let list = self.operand()?;
                self.expect(b',')?;
                Kind::NextArgument(list, self.ty()?)
            }
            "call" | "tail" | "musttail" | "notail" => self.call()?,
            "phi" => {
                let (ty, mut incoming) = (self.ty()?, Vec::new());
                while self.mark(b'[') {
                    incoming.push((self.operand_of(ty.clone())?, self.label()?));
                    self.expect(b']')?;
                    self.mark(b',');
                }
                Kind::Phi(ty, incoming)
            }
            "ret" if self.keyword("void") => Kind::Return(None),
            "ret" => Kind::Return(Some(self.operand()?)),
            "br" if self.token == Token::Word("label") => Kind::Jump(self.label()?),
            "br" => Kind::Branch(self.operand()?, [self.label()?, self.label()?]),
            "switch" => self.switch()?,
            "unreachable" => Kind::Unreachable,
            "callbr" => return Err("`asm goto` is not supported".into()),
            "invoke" | "landingpad" => return Err("exceptions are not supported".into()),
            _ => return Err(format!("LLVM's instruction `{opcode}` is not supported")),
        })
    }

    /// Whether a comma and another operand follow.
    fn has_more(&self) -> bool {
        self.token == Token::Mark(b',')
            && !matches!(self.second(), Token::Metadata(_) | Token::Word("align" | "addrspace"))
    }

    /// Two operands that share one type.
    fn pair(&mut self) -> Result<(Operand<'a>, Operand<'a>)> {
        let first = self.operand()?;
        self.expect(b',')?;
        let second = self.operand_of(first.ty.clone())?;
        Ok((first, second))
    }

    fn triple(&mut self) -> Result<[Operand<'a>; 3]> {
        Ok([self.operand()?, self.next_operand()?, self.next_operand()?])
    }

    fn indices(&mut self) -> Result<Vec<u64>> {
        let mut indices = Vec::new();
        while self.has_more() {
            self.advance();
            indices.push(self.number()?);
        }
        Ok(indices)
    }

    fn label_name(&mut self) -> Result<&'a str> {
        self.mark(b',');
        self.keyword("label");
        let Token::Local(name) = self.advance() else { return self.unexpected() };
        Ok(name)
    }

    fn label(&mut self) -> Result<usize> {
        self.label_name().map(|name| self.local(name))
    }

    fn switch(&mut self) -> Result<Kind<'a>> {
        let (value, default) = (self.operand()?, self.label()?);
        self.expect(b'[')?;
        let cases = self.list(b']', |parser| match parser.operand()?.integer() {
            Some(case) => {
                Ok((case.cast_unsigned() & u128::MAX >> (128 - value.ty.bits()), parser.label()?))
            }
            None => Err("a switch on more than 128 bits is not supported".into()),
        })?;
        Ok(Kind::Switch(value, default, cases))
    }

    fn indirect_branch(&mut self, function: &str) -> Result<Kind<'a>> {
        let address = self.operand()?;
        self.expect(b',')?;
        self.expect(b'[')?;
        let cases = self.list(b']', |parser| {
            let name = parser.label_name()?;
            Ok((parser.module.label_address(function, name).into(), parser.local(name)))
        })?;
        Ok(Kind::IndirectBranch(address, cases))
    }

    /// Passes the parameters of a function's type. For a variadic one, this counts the named ones.
    pub fn parameter_types(&mut self) -> Result<Option<usize>> {
        let ellipses = self.list(b')', |parser| {
            if parser.keyword("...") { Ok(true) } else { parser.ty().map(|_| false) }
        })?;
        Ok(ellipses.iter().position(|&is_ellipsis| is_ellipsis))
    }

    fn call(&mut self) -> Result<Kind<'a>> {
        let result = self.ty()?;
        let named = if self.mark(b'(') { self.parameter_types()? } else { None };
        let constraints = self.keyword("asm").then(|| self.constraints()).transpose()?;
        let callee = constraints.is_none().then(|| self.operand_of(Ty::POINTER)).transpose()?;
        let mut attributes = Vec::new();
        self.expect(b'(')?;
        let arguments = self.list(b')', |parser| {
            let ty = parser.ty()?;
            attributes.push(parser.attributes()?);
            if let Token::Metadata(_) = parser.token {
                parser.advance();
                return Ok(Operand { ty, term: Term::Zero });
            }
            parser.operand_of(ty)
        })?;
        Ok(match callee {
            Some(callee) => Kind::Call(Call { callee, result, arguments, attributes, named }),
            None => Kind::EmptyAssembly(result, constraints.unwrap_or(""), arguments),
        })
    }

    /// The constraints of inline assembly, which may hold only comments.
    fn constraints(&mut self) -> Result<&'a str> {
        while let Token::Word(_) = self.token {
            self.advance();
        }
        let [Token::Text(code), _, Token::Text(constraints)] = [(); 3].map(|()| self.advance())
        else {
            return self.unexpected();
        };
        let code = String::from_utf8_lossy(&unescape(code)).into_owned();
        if code.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with(['#', '!'])) {
            return Ok(constraints);
        }
        Err("inline assembly is not supported, because corefield runs C without an instruction set"
            .into())
    }
}
