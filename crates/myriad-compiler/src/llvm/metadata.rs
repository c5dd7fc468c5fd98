//! Source lines, loop pragmas and the arguments of OpenCL kernels.

use super::{
    Definition, Module,
    lexer::{Parser, Token, unescape},
};
use crate::{Argument, Kernel, Space};

/// A place in the source.
pub(crate) struct Location {
    pub file: String,
    /// 0 for code that the optimiser has merged from several lines.
    pub line: u32,
    pub function: String,
    /// The node of the call through which it was inlined.
    pub inlined_at: Option<u32>,
}

fn text(escaped: &str) -> String {
    String::from_utf8_lossy(&unescape(escaped)).into_owned()
}

impl Module {
    fn field(&self, node: u32, name: &str) -> Option<&str> {
        let mut parser = self.node(node)?;
        while !parser.keyword(name) {
            if parser.advance() == Token::End {
                return None;
            }
        }
        match parser.second() {
            Token::Word(value) | Token::Text(value) | Token::Metadata(value) => Some(value),
            _ => None,
        }
    }

    fn number(&self, node: u32, name: &str) -> Option<u32> {
        self.field(node, name)?.parse().ok()
    }

    /// The strings, numbers and nodes in a tuple.
    fn tuple(&self, node: Option<u32>) -> Vec<&str> {
        let Some(mut parser) = node.and_then(|node| self.node(node)) else { return Vec::new() };
        while !matches!(parser.advance(), Token::Mark(b'{') | Token::End) {}
        let items = parser.list(b'}', |parser| {
            parser.keyword("i32");
            match parser.advance() {
                Token::Word(item) | Token::Metadata(item) => Ok(item),
                _ => parser.unexpected(),
            }
        });
        items.unwrap_or_default()
    }

    fn header(&self, definition: &Definition) -> Parser<'_> {
        Parser::new(self, self.text_of(definition).lines().next().unwrap_or(""))
    }

    /// The node that says where a function or a variable is defined.
    pub fn declaration(&self, definition: &Definition) -> Option<u32> {
        let node = self.header(definition).attachment("dbg")?;
        self.number(node, "var").or(Some(node))
    }

    /// The place of a `DILocation`, a `DISubprogram` or a `DIGlobalVariable`.
    pub fn location(&self, node: u32) -> Option<Location> {
        let scopes = || std::iter::successors(Some(node), |&scope| self.number(scope, "scope"));
        let file = scopes().find_map(|scope| self.number(scope, "file"))?;
        let is_function = |&scope: &u32| self.field(scope, "spFlags").is_some();
        let function = scopes().find(is_function).and_then(|scope| self.field(scope, "name"));
        Some(Location {
            file: text(self.field(file, "filename")?),
            line: self.number(node, "line").unwrap_or(0),
            function: text(function.unwrap_or("")),
            inlined_at: self.number(node, "inlinedAt"),
        })
    }

    /// The pointer and the name of a variable, if this remark for a debugger says that it is in memory.
    pub(super) fn variable_in_memory<'a>(&self, remark: &'a str) -> Option<(&'a str, String)> {
        let marks = ["dbg_declare", "dbg.declare", "dbg_assign", "dbg.assign", "(DW_OP_deref)"];
        marks.iter().find(|mark| remark.contains(*mark))?;
        let pointer = remark.rsplit_once("ptr %")?.1.split(',').next()?;
        let node = remark.split('!').find_map(|after| after.split(',').next()?.parse().ok())?;
        Some((pointer, text(self.field(node, "name")?)))
    }

    /// Whether a pragma asked for a loop to be unrolled or pipelined. Once LLVM has unrolled a loop,
    /// it marks it as not to be unrolled again.
    pub fn asks_for_pipelining(&self, loop_node: u32) -> bool {
        let hints = self.tuple(Some(loop_node)).into_iter().skip(1);
        hints.filter_map(|hint| self.tuple(hint.parse().ok()).first().copied()).any(|name| {
            matches!(
                name.trim_start_matches("llvm.loop."),
                "unroll.disable" | "unroll.enable" | "unroll.count" | "pipeline.initiationinterval"
            )
        })
    }

    /// The description of a function that is an OpenCL kernel.
    pub fn kernel(&self, name: &str, function: &Definition) -> Option<Kernel> {
        let header = self.header(function);
        header.find(Token::Word("spir_kernel"))?;
        let column = |name| self.tuple(header.attachment(name));
        let [names, types, spaces, qualifiers] = [
            "kernel_arg_name",
            "kernel_arg_base_type",
            "kernel_arg_addr_space",
            "kernel_arg_type_qual",
        ]
        .map(column);
        let arguments = (0..spaces.len()).map(|index| {
            let item = |column: &[&str]| text(column.get(index).unwrap_or(&""));
            Argument {
                name: item(&names),
                type_name: item(&types)
                    .replace(" __attribute__((ext_vector_type(", "")
                    .replace(")))", ""),
                space: match spaces[index] {
                    "1" => Space::Global,
                    "2" => Space::Constant,
                    "3" => Space::Local,
                    _ => Space::Private,
                },
                is_const: item(&qualifiers).contains("const"),
            }
        });
        let sizes = column("reqd_work_group_size").into_iter().filter_map(|size| size.parse().ok());
        let required_size = sizes.collect::<Vec<u32>>().try_into().ok();
        Some(Kernel { name: name.into(), arguments: arguments.collect(), required_size })
    }
}
