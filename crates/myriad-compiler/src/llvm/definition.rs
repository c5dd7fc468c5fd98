//! The definitions of functions and of variables.

use super::{
    Definition, Instruction, Module, Operand, Result, Ty,
    lexer::{Parser, Token, take},
    operand::Attributes,
};

/// How a function is called. Its parameters are its first locals.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub result: Ty,
    pub parameters: Vec<(Ty, Attributes)>,
    pub is_variadic: bool,
}

pub(crate) struct Block<'a> {
    pub label: usize,
    pub instructions: Vec<Instruction<'a>>,
}

pub(crate) struct Body<'a> {
    pub signature: Signature,
    pub blocks: Vec<Block<'a>>,
    /// How many values and labels it has.
    pub locals: usize,
    /// The names of the source's variables that lie in memory, each with the local that points at it.
    pub names: Vec<(usize, String)>,
}

/// A variable, or an alias whose `value` is the address that it names.
pub(crate) struct Variable<'a> {
    pub value: Operand<'a>,
    pub alignment: Option<u32>,
    pub section: &'a str,
    pub is_constant: bool,
    pub is_thread_local: bool,
    /// Whether it is in OpenCL's `local` address space.
    pub is_work_group_local: bool,
}

impl<'a> Parser<'a> {
    fn signature(&mut self) -> Result<Signature> {
        let (result, mut parameters, mut is_variadic) = (self.ty()?, Vec::new(), false);
        self.advance();
        self.expect(b'(')?;
        self.list(b')', |parser| {
            if parser.keyword("...") {
                is_variadic = true;
                return Ok(());
            }
            parameters.push((parser.ty()?, parser.attributes()?));
            let Token::Local(name) = parser.advance() else { return parser.unexpected() };
            parser.local(name);
            Ok(())
        })?;
        Ok(Signature { result, parameters, is_variadic })
    }
}

impl Module {
    pub fn signature(&self, function: &Definition) -> Result<Signature> {
        Parser::new(self, self.text_of(function)).signature()
    }

    pub fn body(&self, name: &str, function: &Definition) -> Result<Body<'_>> {
        let mut rest = self.text_of(function);
        let mut parser = Parser::new(self, next_statement(&mut rest));
        let signature = parser.signature()?;
        // A first block without a label has the number that follows the parameters' numbers.
        let numbered = parser.locals.keys().filter(|name| name.parse::<u32>().is_ok()).count();
        let mut blocks: Vec<Block> = Vec::new();
        let (unnamed, mut names) = (parser.local(""), Vec::new());
        while !rest.is_empty() {
            let statement = next_statement(&mut rest);
            if !statement.starts_with(' ') {
                if let Token::Word(label) | Token::Text(label) = take(&mut { statement }) {
                    blocks.push(Block { label: parser.local(label), instructions: Vec::new() });
                }
            } else if !is_remark(statement.trim_start()) {
                if blocks.is_empty() {
                    blocks.push(Block { label: unnamed, instructions: Vec::new() });
                }
                let last = blocks.len() - 1;
                blocks[last].instructions.push(parser.instruction(statement, name));
            } else if let Some((pointer, name)) = self.variable_in_memory(statement) {
                names.extend(parser.locals.get(pointer).map(|&local| (local, name)));
            }
        }
        if let Some(first) = blocks.first_mut().filter(|block| block.label == unnamed) {
            first.label = *parser.locals.get(numbered.to_string().as_str()).unwrap_or(&unnamed);
        }
        Ok(Body { signature, blocks, locals: parser.locals.len(), names })
    }

    pub fn variable(&self, variable: &Definition) -> Result<Variable<'_>> {
        let mut parser = Parser::new(self, self.text_of(variable));
        let (mut is_thread_local, mut is_work_group_local) = (false, false);
        while !matches!(parser.token, Token::Word("global" | "constant" | "alias") | Token::End) {
            is_thread_local |= parser.token == Token::Word("thread_local");
            is_work_group_local |=
                parser.token == Token::Word("addrspace") && parser.rest.starts_with("(3)");
            parser.skip_attribute()?;
        }
        let keyword = parser.word()?;
        let ty = if keyword == "alias" {
            // The type of what is named comes first, and may be a function's.
            parser.ty()?;
            if parser.mark(b'(') {
                parser.parameter_types()?;
            }
            parser.expect(b',')?;
            if parser.token == Token::Word("ptr") { parser.ty()? } else { Ty::POINTER }
        } else {
            parser.ty()?
        };
        let value = parser.operand_of(ty)?;
        let section = match parser.find(Token::Word("section")) {
            Some(Token::Text(name)) => name,
            _ => "",
        };
        let (alignment, is_constant) = (parser.alignment(), keyword == "constant");
        Ok(Variable {
            value,
            alignment,
            section,
            is_constant,
            is_thread_local,
            is_work_group_local,
        })
    }
}

/// Whether a statement only describes the program, for a debugger.
fn is_remark(statement: &str) -> bool {
    statement.starts_with(['#', ';'])
        || statement.trim_start_matches("tail ").starts_with("call void @llvm.dbg.")
}

/// Takes a line off `text`, or all the lines of a `switch`.
fn next_statement<'a>(text: &mut &'a str) -> &'a str {
    let line_end = |from: usize| text[from..].find('\n').map_or(text.len(), |end| from + end);
    let mut end = line_end(0);
    if text[..end].ends_with('[') {
        end = line_end(text.find("\n  ]").map_or(end, |close| close + 1));
    }
    let statement = &text[..end];
    *text = text.get(end + 1..).unwrap_or("");
    statement
}
