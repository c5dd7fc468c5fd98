//! Checks that a program keeps the rules that the scheduler and the engines rely on.

use crate::{
    Binary, Callee, Comparison, Conversion, Dominators, Function, Instruction, Lane, Operation,
    Program, Symbol, Terminator, Type, Unary, Value,
};

/// Checks the order of blocks, that definitions dominate uses, and all types and indices. The error
/// names the function and the first thing that is wrong in it.
pub fn verify(program: &Program) -> Result<(), String> {
    for global in &program.globals {
        let stored = global.contents.as_ref().map_or(0, Vec::len);
        let fits = |&(offset, symbol): &(u32, Symbol)| {
            u64::from(offset) + 4 <= u64::from(global.bytes) && exists(program, symbol)
        };
        if !global.alignment.is_power_of_two()
            || stored > global.bytes as usize
            || !global.relocations.iter().all(fits)
        {
            return Err(format!("the variable {} is malformed", global.name));
        }
    }
    program.functions.iter().try_for_each(|function| {
        let verifier = Verifier { program, function };
        let checked = verifier.structure().and_then(|()| verifier.blocks());
        checked.map_err(|cause| format!("in {}: {cause}", function.name))
    })
}

fn exists(program: &Program, symbol: Symbol) -> bool {
    match symbol {
        Symbol::Function(id) => (id.0 as usize) < program.functions.len(),
        Symbol::Global(id) => (id.0 as usize) < program.globals.len(),
    }
}

fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause()) }
}

/// The type that a comparison of `ty` gives.
fn condition(ty: Type) -> Type {
    let lane = match ty.lane {
        Lane::F16 => Lane::I16,
        Lane::F32 => Lane::I32,
        lane => lane,
    };
    if ty.is_vector() { Type { lane, ..ty } } else { Type::I32 }
}

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Function,
}

impl Verifier<'_> {
    fn ty(&self, value: &Value) -> Type {
        self.function.types[value.0 as usize]
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|value| self.ty(value)).collect()
    }

    fn structure(&self) -> Result<(), String> {
        let Function { blocks, types, frame_bytes, .. } = self.function;
        require(!blocks.is_empty(), || "there is no block".into())?;
        require(frame_bytes % 16 == 0, || "the frame is not a multiple of 16 bytes".into())?;
        for ty in types {
            let fits = ty.bytes() <= 16 && (!ty.is_vector() || ty.lane.bytes() <= 4);
            require(fits && ty.lanes.is_power_of_two(), || format!("{ty} is not a type"))?;
        }
        let mut is_reached = vec![false; blocks.len()];
        for (index, block) in blocks.iter().enumerate() {
            require(index == 0 || is_reached[index], || format!("block{index} is out of order"))?;
            for edge in block.terminator.edges() {
                let target = edge.block.0 as usize;
                require((1..blocks.len()).contains(&target), || format!("no target for {edge}"))?;
                is_reached[target] = true;
            }
        }
        Ok(())
    }

    fn blocks(&self) -> Result<(), String> {
        let dominators = Dominators::new(&self.function.blocks);
        let mut homes = vec![None; self.function.types.len()];
        for (index, block) in self.function.blocks.iter().enumerate() {
            let define = |homes: &mut [Option<usize>], values: &[Value]| {
                values.iter().try_for_each(|value| {
                    let home = homes.get_mut(value.0 as usize);
                    let is_new = home.is_some_and(|home| home.replace(index).is_none());
                    require(is_new, || format!("{value} is defined twice or has no type"))
                })
            };
            let is_known = |homes: &[Option<usize>], value: &Value| {
                let home = homes.get(value.0 as usize).copied().flatten();
                home.is_some_and(|home| dominators.dominates(home, index))
            };
            define(&mut homes, &block.parameters)?;
            for instruction in &block.instructions {
                let (mut operation, mut known) = (instruction.operation.clone(), true);
                operation.visit_operands(|value| known &= is_known(&homes, value));
                require(known, || format!("`{operation}` reads an undefined value"))?;
                define(&mut homes, &instruction.results)?;
                require(self.fits(instruction), || format!("`{operation}` has the wrong types"))?;
                let has_line = (instruction.line.0 as usize) < self.program.lines.len();
                require(has_line, || format!("`{operation}` has no line"))?;
            }
            let (mut terminator, mut known) = (block.terminator.clone(), true);
            terminator.visit_operands(|value| known &= is_known(&homes, value));
            require(known, || format!("`{terminator}` reads an undefined value"))?;
        }
        self.function.blocks.iter().try_for_each(|block| {
            let terminator = &block.terminator;
            require(self.ends(terminator), || format!("`{terminator}` has the wrong types"))
        })
    }

    fn ends(&self, terminator: &Terminator) -> bool {
        let edges_fit = terminator.edges().iter().all(|edge| {
            let target = &self.function.blocks[edge.block.0 as usize];
            self.types(&edge.arguments) == self.types(&target.parameters)
        });
        edges_fit
            && match terminator {
                Terminator::Branch(test, _) => self.ty(test) == Type::I32,
                Terminator::Table(index, edges) => self.ty(index) == Type::I32 && !edges.is_empty(),
                Terminator::Return(values) => self.types(values) == self.function.results,
                Terminator::Jump(_) | Terminator::Trap(_) => true,
            }
    }

    fn fits(&self, instruction: &Instruction) -> bool {
        let results = self.types(&instruction.results);
        match (&instruction.operation, results.as_slice()) {
            (Operation::RestoreStack(saved), []) => self.ty(saved) == Type::I32,
            (Operation::Store(access, _), []) => self.ty(&access.base) == Type::I32,
            (Operation::Call(Callee::Pointer(pointer), _), _) => self.ty(pointer) == Type::I32,
            (Operation::Call(Callee::Service(index), _), _) => {
                (*index as usize) < self.program.services.len()
            }
            (Operation::Call(Callee::Function(id), arguments), _) => {
                self.program.functions.get(id.0 as usize).is_some_and(|callee| {
                    let parameters = callee.blocks.iter().take(1).flat_map(|b| &b.parameters);
                    let types = parameters.map(|value| callee.types.get(value.0 as usize).copied());
                    results == callee.results
                        && types.eq(self.types(arguments).into_iter().map(Some))
                })
            }
            (operation, &[ty]) => self.gives(operation, ty),
            _ => false,
        }
    }

    fn gives(&self, operation: &Operation, ty: Type) -> bool {
        use Binary::{Add, Div, Max, Min, Mul, Sub};
        let is = |value: &Value| self.ty(value) == ty;
        let is_float = ty.lane.is_float();
        let is_lane_of =
            |vector: Type, scalar| vector.is_vector() && Type::scalar(vector.lane) == scalar;
        match operation {
            Operation::Constant(bits) => ty.bytes() == 16 || bits >> (8 * ty.bytes()) == 0,
            Operation::Address(symbol, _) => ty == Type::I32 && exists(self.program, *symbol),
            Operation::Frame(_) | Operation::SaveStack => ty == Type::I32,
            Operation::Allocate(bytes) => ty == Type::I32 && is(bytes),
            Operation::Unary(Unary::Abs, a) => is(a),
            Operation::Unary(Unary::LeadingZeros | Unary::CountOnes, a) => is(a) && !is_float,
            Operation::Unary(_, a) => is(a) && is_float,
            Operation::Binary(kind, a, b) => {
                is(a) && is(b) && (!is_float || matches!(kind, Add | Sub | Mul | Div | Min | Max))
            }
            Operation::MulAdd(values) => is_float && values.iter().all(is),
            Operation::Compare(kind, a, b) => {
                let of_floats = self.ty(a).lane.is_float();
                let applies = match kind {
                    Comparison::LessUnsigned | Comparison::LessOrEqualUnsigned => !of_floats,
                    Comparison::Unordered => of_floats,
                    _ => true,
                };
                applies && self.ty(a) == self.ty(b) && ty == condition(self.ty(a))
            }
            Operation::Select([test, a, b]) => {
                is(a) && is(b) && [Type::I32, condition(ty)].contains(&self.ty(test))
            }
            Operation::Convert(Conversion::Bits, a) => self.ty(a).bytes() == ty.bytes(),
            Operation::Convert(_, a) => self.ty(a).lanes == ty.lanes,
            Operation::Splat(a) => is_lane_of(ty, self.ty(a)),
            Operation::Extract(a, lane) => is_lane_of(self.ty(a), ty) && *lane < self.ty(a).lanes,
            Operation::Insert(a, lane, b) => {
                is(a) && is_lane_of(ty, self.ty(b)) && *lane < ty.lanes
            }
            Operation::Shuffle([a, b], lanes) => {
                let source = self.ty(a);
                source == self.ty(b)
                    && (source.lane, lanes.len()) == (ty.lane, ty.lanes.into())
                    && lanes.iter().all(|&lane| lane < 2 * source.lanes)
            }
            Operation::Sum(a) => is_lane_of(self.ty(a), ty),
            Operation::Load(access) => self.ty(&access.base) == Type::I32,
            Operation::RestoreStack(_) | Operation::Store(..) | Operation::Call(..) => false,
        }
    }
}
