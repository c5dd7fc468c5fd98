//! What the EPU measures on calibration samples, as the tables of a calibration.

use std::rc::Rc;

use corefield_graph::{
    Cache,
    calibration::{self, Calibrator},
    workload::{Notify, Workload},
};

use crate::{
    Error, Settings, calibrate::Calibration, graph::Graph, precision::Effects, reference::Values,
    search::FIRST_BUDGET,
};

/// Finds each tensor's range over all samples, and its effect on the outputs in the last.
#[doc(hidden)]
pub struct RangeFinder {
    ranges: Calibration,
    measures_effects: bool,
}

impl RangeFinder {
    /// A forced precision needs no effects.
    pub fn new(measures_effects: bool) -> Self {
        Self { ranges: Calibration::default(), measures_effects }
    }
}

impl Calibrator for RangeFinder {
    fn table(&self) -> &'static str {
        if self.measures_effects { Effects::TABLE } else { Calibration::TABLE }
    }

    fn add(&mut self, graph: &Graph, values: &Values) {
        self.ranges.add(graph, values);
    }

    fn finish(
        &mut self,
        (graph, values): (&Graph, &Values),
        settings: &Settings,
        to: &mut calibration::Calibration,
    ) {
        self.ranges.write(to);
        if self.measures_effects {
            Effects::measure(graph, values, FIRST_BUDGET * settings.relative_tolerance()).write(to);
        }
    }
}

/// What a workload's samples showed.
pub(crate) struct Samples {
    pub ranges: Calibration,
    /// Empty unless they were asked for.
    pub effects: Effects,
    /// What the record calls them.
    pub name: &'static str,
}

impl Samples {
    /// None if the workload has no samples.
    pub fn of(
        workload: &Workload,
        cache: &mut Cache,
        with_effects: bool,
        notify: Notify,
    ) -> Result<Option<Self>, Error> {
        let read = |tables: Rc<calibration::Calibration>| {
            let effects = if with_effects { Effects::read(&tables)? } else { Effects::default() };
            Ok((Calibration::read(&tables)?, effects))
        };
        let found =
            workload.calibrate(cache, &mut [&mut RangeFinder::new(with_effects)], notify)?;
        let found = found.map(read).transpose().map_err(|why| workload.error_in_samples(why))?;
        Ok(found.map(|(ranges, effects)| Self {
            ranges,
            effects,
            name: workload.name_samples(notify),
        }))
    }
}
