//! Walks over the values that operations and terminators read.

use crate::{Callee, Edge, Operation, Terminator, Value};

impl Operation {
    /// Shows `visit` each value that it reads, which `visit` may replace.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Self::Constant(_) | Self::Address(..) | Self::Frame(_) | Self::SaveStack => {}
            Self::Allocate(a)
            | Self::RestoreStack(a)
            | Self::Unary(_, a)
            | Self::Convert(_, a)
            | Self::Splat(a)
            | Self::Extract(a, _)
            | Self::Sum(a) => visit(a),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Insert(a, _, b) => {
                visit(a);
                visit(b);
            }
            Self::MulAdd(values) | Self::Select(values) => values.iter_mut().for_each(visit),
            Self::Shuffle(values, _) => values.iter_mut().for_each(visit),
            Self::Load(access) => visit(&mut access.base),
            Self::Store(access, value) => {
                visit(&mut access.base);
                visit(value);
            }
            Self::Call(callee, arguments) => {
                if let Callee::Pointer(pointer) = callee {
                    visit(pointer);
                }
                arguments.iter_mut().for_each(visit);
            }
        }
    }
}

impl Terminator {
    /// The edges that it may take.
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            Self::Table(_, edges) => edges,
            Self::Return(_) | Self::Trap(_) => &mut [],
        }
    }

    /// The values that it tests or returns, without the arguments of its edges.
    pub fn own_operands(&mut self) -> &mut [Value] {
        match self {
            Self::Branch(value, _) | Self::Table(value, _) => std::slice::from_mut(value),
            Self::Return(values) => values,
            Self::Jump(_) | Self::Trap(_) => &mut [],
        }
    }

    /// Shows `visit` each value that it reads or passes on, which `visit` may replace.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        self.own_operands().iter_mut().for_each(&mut visit);
        self.edges_mut().iter_mut().flat_map(|edge| &mut edge.arguments).for_each(visit);
    }
}
