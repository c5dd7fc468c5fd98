//! Branches, switches and returns.

use corefield_myriad_ir::{Binary, BlockId, Edge, Terminator, Value};
use rustc_hash::FxHashMap;

use super::{Lowerer, shape::Parts};
use crate::llvm::{Instruction, Kind, Operand, Result, Term, Ty};

/// A switch becomes a table if it has at least this many cases, which fill a quarter of the table.
const FEWEST_TABLE_CASES: usize = 4;

/// A switch that is being lowered.
struct Switch {
    bits: u32,
    value: Parts,
    default: Edge,
}

impl Lowerer<'_, '_> {
    /// The edge from one of LLVM's blocks to a label, with the values of the phi nodes there.
    fn edge(&mut self, from: usize, label: usize) -> Result<Edge> {
        let &target = self.labels.get(&label).ok_or("a branch has no target")?;
        let (source, mut arguments) = (self.body.blocks[from].label, Vec::new());
        for instruction in &self.body.blocks[target].instructions {
            let Kind::Phi(_, incoming) = &instruction.kind else { break };
            let own = incoming.iter().find(|(_, label)| *label == source);
            arguments.extend(self.value(&own.ok_or("a phi node lacks a value")?.0)?);
        }
        Ok(Edge { block: BlockId(target as u32), arguments })
    }

    fn branch(&self, condition: Value, [taken, not_taken]: [Edge; 2]) -> Terminator {
        match (self.b.bits(condition), self.b.opposite(condition)) {
            (Some(0), _) => Terminator::Jump(not_taken),
            (Some(_), _) => Terminator::Jump(taken),
            (_, Some(opposite)) => Terminator::Branch(opposite, [not_taken, taken]),
            _ => Terminator::Branch(condition, [taken, not_taken]),
        }
    }

    /// Lowers an instruction of the block `from`, if it is one that ends a block.
    pub(super) fn terminator(
        &mut self,
        from: usize,
        instruction: &Instruction,
    ) -> Result<Option<Terminator>> {
        let mut terminator = match &instruction.kind {
            Kind::Return(None) => Terminator::Return(Vec::new()),
            Kind::Return(Some(value)) => Terminator::Return(self.value(value)?),
            Kind::Unreachable => Terminator::Trap(
                "the program came to a place that only undefined behaviour leads to".into(),
            ),
            Kind::Jump(label) => Terminator::Jump(self.edge(from, *label)?),
            Kind::Branch(condition, [taken, not_taken]) => {
                let condition = self.word(condition, false)?;
                let edges = [self.edge(from, *taken)?, self.edge(from, *not_taken)?];
                self.branch(condition, edges)
            }
            Kind::Switch(value, default, cases) => {
                let default = self.edge(from, *default)?;
                self.switch(from, value, default, cases)?
            }
            Kind::IndirectBranch(address, cases) => {
                let block = self.b.new_block();
                let reason = "a computed goto was given something other than one of its labels";
                self.b.block(block).terminator = Terminator::Trap(reason.into());
                self.switch(from, address, Edge { block, arguments: Vec::new() }, cases)?
            }
            _ => return Ok(None),
        };
        let module = self.linker.module(self.module);
        if instruction.loop_node.is_some_and(|node| module.asks_for_pipelining(node)) {
            // Blocks are lowered in reverse postorder, so the loop's header is the target that is done.
            for edge in terminator.edges_mut() {
                let is_done =
                    self.is_lowered.get(edge.block.0 as usize).is_some_and(|&is_done| is_done);
                self.b.block(edge.block).is_pipelined |= is_done;
            }
        }
        Ok(Some(terminator))
    }

    fn switch(
        &mut self,
        from: usize,
        value: &Operand,
        default: Edge,
        cases: &[(u128, usize)],
    ) -> Result<Terminator> {
        let mut edges = FxHashMap::default();
        let mut sorted = Vec::new();
        for &(case, label) in cases {
            if let std::collections::hash_map::Entry::Vacant(entry) = edges.entry(label) {
                entry.insert(self.edge(from, label)?);
            }
            sorted.push((case, edges[&label].clone()));
        }
        sorted.sort_by_key(|&(case, _)| case);
        let switch = Switch { bits: value.ty.bits(), value: self.value(value)?, default };
        self.search(&switch, &sorted)
    }

    fn case(&mut self, bits: u32, case: u128) -> Result<Parts> {
        self.value(&Operand { ty: Ty::Int(bits), term: Term::Bits(case) })
    }

    /// Finds the case by a table, by trying each in turn, or by halving them.
    fn search(&mut self, switch: &Switch, cases: &[(u128, Edge)]) -> Result<Terminator> {
        let Switch { bits, value, default } = switch;
        let (Some((first, first_edge)), Some((last, _))) = (cases.first(), cases.last()) else {
            return Ok(Terminator::Jump(default.clone()));
        };
        let least = self.case(*bits, *first)?;
        if cases.len() < FEWEST_TABLE_CASES {
            let is_first = self.b.test("eq", *bits, value, &least);
            let edges = [first_edge.clone(), self.edge_to_search(switch, &cases[1..])?];
            return Ok(self.branch(is_first, edges));
        }
        if last - first < 4 * cases.len() as u128 {
            let mut edges = vec![default.clone(); (last - first) as usize + 2];
            for (case, edge) in cases {
                edges[(case - first) as usize] = edge.clone();
            }
            let mut index = self.b.arithmetic(Binary::Sub, *bits, value, &least);
            if *bits > 32 {
                index =
                    self.b.arithmetic_with(Binary::MinUnsigned, *bits, &index, edges.len() as i128);
            }
            return Ok(Terminator::Table(self.b.resize(false, *bits, 32, &index)[0], edges));
        }
        let (lower, upper) = cases.split_at(cases.len() / 2);
        let middle = self.case(*bits, upper[0].0)?;
        let is_lower = self.b.test("ult", *bits, value, &middle);
        let edges = [self.edge_to_search(switch, lower)?, self.edge_to_search(switch, upper)?];
        Ok(self.branch(is_lower, edges))
    }

    fn edge_to_search(&mut self, switch: &Switch, cases: &[(u128, Edge)]) -> Result<Edge> {
        if cases.is_empty() {
            return Ok(switch.default.clone());
        }
        let block = self.b.new_block();
        let previous = std::mem::replace(&mut self.b.current, block);
        let terminator = self.search(switch, cases)?;
        self.b.terminate(terminator);
        self.b.current = previous;
        Ok(Edge { block, arguments: Vec::new() })
    }
}
