//! Names what most limits a run.
//!
//! Waiting is a symptom, so the rules look behind it first: for a link or an engine that is full,
//! and then for a core that works while the others wait. Only then do they blame the largest cause.

use std::cmp::Reverse;

use super::{CoreProfile, Kind, Profile, summary::percent};

/// The share of the run from which a link, or an engine, counts as full.
const FULL: f64 = 0.75;
/// The share of the cores' time that must be lost before anything but compute is blamed.
const LOST: f64 = 0.3;
/// The share of the run for which a core must work, to be blamed for doing more than the others.
const HEAVY: f64 = 0.25;

/// The bottleneck, and advice on it.
pub(super) fn name(profile: &Profile) -> (String, String) {
    if profile.loading > 0 {
        return name(&without_loading(profile.clone()));
    }
    let cycles = profile.active_cycles();
    let all: u64 = cycles.iter().sum();
    if all == 0 {
        return ("No core ran.".to_owned(), String::new());
    }
    let share = |kind| profile.of_kind(&cycles, kind) as f64 / all as f64;
    let lost = share(Kind::Stall) + share(Kind::Wait);
    let behind = || full_route(profile).filter(|_| lost >= LOST).or_else(|| imbalance(profile));
    behind().unwrap_or_else(|| {
        let kind = match share(Kind::Stall) >= share(Kind::Wait) {
            _ if lost < LOST => Kind::Compute,
            true => Kind::Stall,
            false => Kind::Wait,
        };
        largest_cause(profile, &cycles, kind)
    })
}

/// Takes the time of loading from each core's idle cycles, and then from its waiting: a core that
/// was started early waits for the others to be loaded. Work that went on meanwhile stays.
fn without_loading(mut profile: Profile) -> Profile {
    let rest = |core: &CoreProfile| {
        profile.of_kind(&core.cycles, Kind::Idle) + profile.of_kind(&core.cycles, Kind::Wait)
    };
    let loading = profile.cores.iter().map(rest).fold(profile.loading, u64::min);
    for core in &mut profile.cores {
        let mut left = loading;
        for kind in [Kind::Idle, Kind::Wait] {
            let causes = profile.causes.iter().zip(&mut core.cycles);
            for (_, cycles) in causes.filter(|(cause, _)| cause.kind == kind) {
                let taken = left.min(*cycles);
                (*cycles, left) = (*cycles - taken, left - taken);
            }
        }
    }
    Profile { total: profile.total.saturating_sub(loading), loading: 0, ..profile }
}

fn full_route(profile: &Profile) -> Option<(String, String)> {
    let full = |what, top: Option<(String, u64)>, advice: &str| {
        let (name, busy) = top.filter(|&(_, busy)| busy as f64 >= FULL * profile.total as f64)?;
        let busy = percent(busy, profile.total);
        Some((format!("A full {what}: {name} is busy for {busy} of the run."), advice.to_owned()))
    };
    let on_links = "Send less over it: keep data where it is used, or move it in larger pieces.";
    let on_engines = "More overlap cannot help much. Move less data, or move it in wider items.";
    full("link", profile.top_link(), on_links)
        .or_else(|| full("DMA engine", profile.top_engine(), on_engines))
}

fn imbalance(profile: &Profile) -> Option<(String, String)> {
    let work = |core: &CoreProfile| {
        profile.of_kind(&core.cycles, Kind::Compute) + profile.of_kind(&core.cycles, Kind::Stall)
    };
    let busiest = profile.active_cores().min_by_key(|core| Reverse(work(core)))?;
    let (most, total) = (work(busiest), profile.total);
    let others = profile.active_cores().count() as u64 - 1;
    let mean = (profile.active_cores().map(work).sum::<u64>() - most).checked_div(others)?;
    (most as f64 >= HEAVY * total as f64 && 2 * mean <= most).then(|| {
        let function = busiest.functions.first().map(|&(at, _)| &profile.functions[at].name);
        let within = function.map_or(String::new(), |name| format!(", most in {name}"));
        let (name, most, mean) = (&busiest.block.name, percent(most, total), percent(mean, total));
        (
            format!(
                "Uneven work: {name} works for {most} of the run{within}, and the others for \
                 {mean} on average."
            ),
            "Share out that core's work, or make it shorter.".into(),
        )
    })
}

fn largest_cause(profile: &Profile, cycles: &[u64], kind: Kind) -> (String, String) {
    let of_kind = (0..cycles.len()).filter(|&cause| profile.causes[cause].kind == kind);
    let Some(at) = of_kind.min_by_key(|&cause| Reverse(cycles[cause])) else {
        return Default::default();
    };
    let (cause, all) = (&profile.causes[at], cycles.iter().sum());
    let (name, share) = (&cause.name, percent(cycles[at], all));
    let mut text = match kind {
        Kind::Stall => format!("Stalls ({name}) take {share} of the cores' time"),
        Kind::Wait => format!("Waiting ({name}) takes {share} of the cores' time"),
        _ => format!("Compute ({name}) takes {share} of the cores' time"),
    };
    let functions = profile.functions.iter().enumerate();
    if let Some((rank, function)) = functions.min_by_key(|(_, f)| Reverse(f.cycles[at])) {
        let noun = if profile.by_layer { "layer " } else { "" };
        text += &format!(", most in {noun}{}", function.name);
        let lines = profile.lines.iter().filter(|line| line.function == rank);
        if let Some(line) = lines.min_by_key(|line| Reverse(line.cycles[at])) {
            text += &format!(" at {}", profile.place(line));
        }
    }
    (text + ".", cause.advice.clone())
}
