//! The parameters that nobody has published, and the other values of them that the study tries.

use super::experiments::{Measurements, SUBJECT, SUCCESSOR};

/// The parameter that is fitted to F2 and F3.
const TASK_START: &str = "shave.task_start_cycles";
/// No layer of GoogLeNet takes a Myriad 2 less than 0.14 ms, and each has to start its SHAVEs.
const LONGEST_TASK_START: usize = 84_000;

/// One of the two chips, with other values of some parameters.
#[derive(Clone, Debug)]
pub(super) struct Variation {
    pub machine: usize,
    /// As for `--set`.
    pub settings: Vec<String>,
}

pub(super) fn variations() -> Vec<Variation> {
    let one = |machine, key, value: usize| Variation {
        machine,
        settings: vec![format!("{key}={value}")],
    };
    let starts = [0, 2000, 4000, 6000, 7000, 8000, 24_000, LONGEST_TASK_START];
    let mut all = Vec::from(starts.map(|cycles| one(SUBJECT, TASK_START, cycles)));
    // A lighter floating-point unit, and fp64 in software.
    all.extend([8, 16, 40].map(|cycles| one(SUBJECT, "leon.float_cycles", cycles)));
    // The same with the start fitted again, so that F3 stays near a half.
    all.extend([(8, 8500), (40, 35_000)].map(|(float, start)| Variation {
        machine: SUBJECT,
        settings: vec![format!("leon.float_cycles={float}"), format!("{TASK_START}={start}")],
    }));
    // LLVM's figure for a store, and a store that no write buffer hides.
    all.extend([3, 10].map(|cycles| one(SUBJECT, "leon.store_extra_cycles", cycles)));
    // The LEON, and not the SHAVE, pays for starting a task.
    let settings = vec![format!("{TASK_START}=0"), "leon.task_start_cycles=4000".to_owned()];
    all.push(Variation { machine: SUBJECT, settings });
    // Kernels can gain much only if their tasks cost little to start.
    all.extend([10, 60].map(|latency| {
        let free = [TASK_START, "leon.task_start_cycles", "leon.task_collect_cycles"];
        let mut settings = Vec::from(free.map(|key| format!("{key}=0")));
        settings.push(format!("cmx.other_slice_cycles={latency}"));
        Variation { machine: SUBJECT, settings }
    }));
    all.extend([0, 2000].map(|cycles| one(SUCCESSOR, TASK_START, cycles)));
    all
}

/// A sentence on the values under which a finding would hold, by its place among F2 to F7. Values
/// that lose no other finding are preferred.
pub(super) fn what_it_needs(measured: &Measurements, finding: usize) -> String {
    let given = measured.figures().passes();
    let passing = measured.variations.iter().filter(|(_, figures)| figures.passes()[finding]);
    let (keeping, losing): (Vec<_>, Vec<_>) = passing.partition(|(_, figures)| {
        given.iter().zip(figures.passes()).all(|(&held, holds)| holds || !held)
    });
    let (chosen, ending) = match (keeping.is_empty(), losing.is_empty()) {
        (false, _) => (keeping, ""),
        (true, false) => (losing, " Another finding then fails."),
        (true, true) => return "It holds for none of the values tried below.".to_owned(),
    };
    let name = |(Variation { machine, settings }, _): &(Variation, _)| {
        format!("{} on {}", settings.join(", "), measured.machines[*machine].name())
    };
    let names: Vec<String> = chosen.into_iter().map(name).collect();
    format!("It would hold with {}.{ending}", names.join("; or with "))
}
