//! `If`, `Loop` and `Scan`, as the branch that is taken and as one copy of the body for each turn.

use super::{
    Importing, Scope,
    call::{Call, axis, positive},
};
use crate::{
    error::{Checked, require},
    graph::Id,
    onnx::Body,
    tensor::{DType, Tensor},
};

const MOST_TURNS: usize = 10_000;

impl<'a> Importing<'a> {
    /// The outputs of the graph in the attribute `name`, given its `arguments`.
    fn call_body(&mut self, call: &Call<'a>, name: &str, arguments: &[Id]) -> Checked<Vec<Id>> {
        let body = call.node.attributes.get(name).and_then(|attribute| attribute.body.as_ref());
        let body: &'a Body = body.ok_or_else(|| format!("its graph `{name}` is missing"))?;
        require!(
            body.inputs.len() == arguments.len(),
            "its graph `{name}` takes {} inputs, not {}",
            body.inputs.len(),
            arguments.len()
        );
        let caller = self.builder.node;
        self.scopes.push(Scope::new());
        self.define_constants(&body.initializers);
        body.inputs.iter().zip(arguments).for_each(|(name, &id)| self.define(name, Some(id)));
        let problems = self.nodes(body.nodes.clone());
        let outputs: Option<Vec<Id>> =
            body.outputs.iter().map(|name| self.find(name).flatten()).collect();
        self.scopes.pop();
        self.builder.node = caller;
        match problems.first() {
            Some((node, problem)) => Err(format!("{}: {problem}", self.model.place(*node))),
            None => {
                outputs.ok_or_else(|| format!("its graph `{name}` does not make all its outputs"))
            }
        }
    }

    pub(super) fn branch(&mut self, call: &Call<'a>) -> Checked<Vec<Id>> {
        let holds = self.builder.assume_number(call.input(0)?, "condition")? != 0.0;
        self.call_body(call, if holds { "then_branch" } else { "else_branch" }, &[])
    }

    pub(super) fn repeat(&mut self, call: &Call<'a>) -> Checked<Vec<Id>> {
        let most =
            call.optional(0).map(|id| self.builder.assume_number(id, "trip count")).transpose()?;
        let always = self.builder.constant(Tensor::scalar(DType::Bool, 1.0));
        let mut goes_on = call.optional(1).unwrap_or(always);
        let mut carried =
            (2..call.inputs.len()).map(|index| call.input(index)).collect::<Checked<Vec<_>>>()?;
        let mut scanned = vec![Vec::new(); call.node.outputs.len().saturating_sub(carried.len())];
        for turn in (0..).take_while(|&turn| most.is_none_or(|most| (turn as f64) < most)) {
            if self.builder.assume_number(goes_on, "condition")? == 0.0 {
                break;
            }
            require!(turn < MOST_TURNS, "it passes the limit of {MOST_TURNS} turns");
            let number = self.builder.constant(Tensor::scalar(DType::I64, turn as f64));
            let results =
                self.call_body(call, "body", &[&[number, goes_on], &carried[..]].concat())?;
            require!(results.len() > carried.len() + scanned.len(), "its body has too few outputs");
            let (next, slices) = results[1..].split_at(carried.len());
            (goes_on, carried) = (results[0], next.to_vec());
            scanned.iter_mut().zip(slices).for_each(|(all, &slice)| all.push(slice));
        }
        for slices in scanned {
            require!(!slices.is_empty(), "it makes no turn, so its scan outputs have no shape");
            carried.push(self.builder.stack(&slices, 0)?);
        }
        Ok(carried)
    }

    pub(super) fn scan(&mut self, call: &Call<'a>) -> Checked<Vec<Id>> {
        require!(call.opset >= 9, "its form of opset 8 is not supported");
        let (mut carried, count) =
            (call.all_inputs()?, positive(call.int("num_scan_inputs", 0), "num_scan_inputs")?);
        require!(count <= carried.len(), "it has too few inputs");
        let setting = |name: &str, index: usize| {
            call.attribute(name).and_then(|own| own.ints.get(index).copied()).unwrap_or(0)
        };
        let mut sources = Vec::new();
        for (index, x) in carried.split_off(carried.len() - count).into_iter().enumerate() {
            let axis = axis(setting("scan_input_axes", index), self.builder.rank(x))?;
            sources.push((x, axis, setting("scan_input_directions", index) != 0));
        }
        let turns = self.builder.shape(sources[0].0)[sources[0].1];
        require!((1..=MOST_TURNS).contains(&turns), "it must make 1 to {MOST_TURNS} turns");
        let mut scanned = vec![Vec::new(); call.node.outputs.len().saturating_sub(carried.len())];
        for turn in 0..turns {
            let mut arguments = carried.clone();
            for &(x, axis, reverses) in &sources {
                let mut shape = self.builder.shape(x);
                require!(shape.remove(axis) == turns, "its scan inputs differ in length");
                let slice = self.builder.slice(
                    x,
                    axis,
                    if reverses { turns - 1 - turn } else { turn },
                    1,
                )?;
                arguments.push(self.builder.reshape(slice, &shape)?);
            }
            let mut results = self.call_body(call, "body", &arguments)?;
            require!(
                results.len() >= carried.len() + scanned.len(),
                "its body has too few outputs"
            );
            scanned
                .iter_mut()
                .zip(results.split_off(carried.len()))
                .for_each(|(all, slice)| all.push(slice));
            carried = results;
        }
        for (index, mut slices) in scanned.into_iter().enumerate() {
            if setting("scan_output_directions", index) != 0 {
                slices.reverse();
            }
            carried.push(self.builder.stack(&slices, setting("scan_output_axes", index))?);
        }
        Ok(carried)
    }
}
