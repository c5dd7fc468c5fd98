//! Plans, and the weights that they share in simulated memory.

use std::{collections::HashSet, rc::Rc};

use crate::{
    calibrate::Calibration,
    lower::{Refusal, Store, lower_with},
    plan::ArrayPlan,
    precision::{Choice, Formats},
    run::Session,
};

/// Lowers one model's plans. Weights that several encode alike are encoded once.
#[derive(Default)]
pub(crate) struct Planner {
    pub session: Session,
    /// Whether every run is on one chip, which then keeps weights in OCM.
    pub is_resident: bool,
    store: Store,
    /// How many plans it has made.
    pub made: usize,
}

/// A plan that can be run on any input of its graph's shapes.
pub(crate) struct Planned {
    pub plan: ArrayPlan,
    /// The ranges that its formats were made for.
    pub ranges: Option<Rc<Calibration>>,
}

impl Planner {
    pub fn lower(
        &mut self,
        formats: &Formats,
        choice: &Choice,
        is_long: &[bool],
    ) -> Result<ArrayPlan, Refusal> {
        self.store.start_plan(|name| self.session.holds(name));
        let mut plan = lower_with(formats, choice, is_long, &mut self.store, None)?;
        self.made += 1;
        self.store.keep(&mut plan);
        plan.keep_constants(&format!("plan {}", self.made));
        Ok(plan)
    }

    /// Frees the weights that none of `plans` reads.
    pub fn keep_only<'a>(&mut self, plans: impl IntoIterator<Item = &'a Planned>) {
        let residents = plans.into_iter().flat_map(|own| own.plan.residents.values());
        let names: HashSet<&str> = residents.map(|resident| resident.name.as_str()).collect();
        self.session.retain(|name| names.contains(name));
    }
}
