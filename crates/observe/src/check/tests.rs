use std::path::Path;

use super::*;
use crate::Frame;

const DATA: u32 = 0x1000;
const FLAG: u32 = 0x2000;
/// Loads at this location poll.
const POLL: u64 = 99;

fn polls(load: At, _: u32) -> bool {
    load.location == Location(POLL)
}

fn at(actor: Actor, location: u64) -> At {
    At { actor, cycle: 0, location: Location(location) }
}

fn with_actors<const N: usize>() -> (Detector, [Actor; N]) {
    let mut detector = Detector::default();
    let actors = std::array::from_fn(|_| detector.actor());
    (detector, actors)
}

fn hazards(detector: &mut Detector) -> Vec<(Hazard, u64, u64)> {
    let brief = |c: Conflict| (c.hazard, c.accesses[0].0.location.0, c.accesses[1].0.location.0);
    detector.take_conflicts().into_iter().map(brief).collect()
}

#[test]
fn a_flag_publishes_what_came_before_it_and_nothing_after() {
    let (mut detector, [a, b]) = with_actors();
    detector.read(at(b, POLL), FLAG, 4, &mut polls);
    detector.write(at(a, 1), DATA, 4, &mut polls);
    detector.write(at(a, 2), FLAG, 4, &mut polls);
    detector.write(at(a, 3), DATA + 4, 4, &mut polls);
    detector.read(at(b, POLL), FLAG, 4, &mut polls);
    detector.read(at(b, 4), DATA, 8, &mut polls);
    assert_eq!(hazards(&mut detector), [(Hazard::Race, 3, 4)]);
}

#[test]
fn a_flag_shows_arrival_only_on_its_own_route() {
    for (flag_route, expected) in [(0, vec![]), (1, vec![(Hazard::Unconfirmed, 1, 3)])] {
        let (mut detector, [a, b]) = with_actors();
        let data = detector.post(at(a, 1)).on_route(Some(Route(0)));
        let flag = detector.post(at(a, 2)).on_route(Some(Route(flag_route)));
        detector.land(&data, DATA, 4, &mut polls);
        detector.land(&flag, FLAG, 4, &mut polls);
        detector.read(at(b, POLL), FLAG, 4, &mut polls);
        detector.read(at(b, 3), DATA, 4, &mut polls);
        assert_eq!(hazards(&mut detector), expected);
    }
}

#[test]
fn a_write_that_lands_after_its_read_back_was_overtaken() {
    let (mut detector, [a]) = with_actors();
    let data = detector.post(at(a, 1)).on_route(Some(Route(0)));
    detector.read(at(a, 2), DATA, 4, &mut polls);
    detector.land(&data, DATA, 4, &mut polls);
    assert_eq!(hazards(&mut detector), [(Hazard::Overtaken, 1, 2)]);
}

#[test]
fn an_old_flag_keeps_its_meaning_when_the_past_is_swept() {
    let (mut detector, [a, b, c]) = with_actors();
    detector.write(at(a, 1), FLAG, 4, &mut polls);
    detector.write(at(c, 2), DATA, 4, &mut polls);
    for _ in 0..20_000 {
        detector.write(at(a, 3), FLAG + 4, 4, &mut polls);
        detector.acquire(a, &detector.release(c));
    }
    detector.read(at(b, POLL), FLAG, 4, &mut polls);
    detector.read(at(b, 4), DATA, 4, &mut polls);
    assert_eq!(hazards(&mut detector), [(Hazard::Race, 2, 4)]);
}

/// The reference keeps every access with a whole vector clock, and compares all pairs.
#[test]
fn the_first_race_is_found_when_a_plain_vector_clock_finds_it() {
    let mut seed = 7u64;
    let mut random = |below: u32| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as u32 % below
    };
    let mut longest = 0;
    for _ in 0..3000 {
        let (mut detector, actors) = with_actors::<4>();
        let (mut clocks, mut history) = ([[0; 4]; 4], Vec::new());
        let mut who = 0;
        for step in 1..200 {
            if random(3) == 0 {
                let next = random(4) as usize;
                if random(8) != 0 {
                    detector.acquire(actors[next], &detector.release(actors[who]));
                    clocks[next] = std::array::from_fn(|i| clocks[next][i].max(clocks[who][i]));
                }
                who = next;
            }
            clocks[who][who] = step;
            let (size, writes, at) = (1 << random(4), random(3) == 0, at(actors[who], 0));
            let address = (DATA - 16 + random(32)) & !(size - 1);
            if writes && !detector.try_store(at, address, size) {
                detector.write(at, address, size, &mut polls);
            } else if !writes && detector.try_load(at, address, size).is_none() {
                detector.read(at, address, size, &mut polls);
            }
            let races =
                history.iter().any(|&(other, when, start, len, wrote): &(usize, _, _, _, _)| {
                    (wrote || writes)
                        && start < address + size
                        && address < start + len
                        && clocks[who][other] < when
                });
            assert_eq!(detector.has_conflicts(), races);
            if races {
                break;
            }
            history.push((who, step, address, size, writes));
            longest = longest.max(step);
        }
    }
    assert_eq!(longest, 199);
}

#[test]
fn the_same_race_on_many_cores_is_one_finding() {
    let side = |core: u64| {
        let mut side = Side::new(format!("core {core}"), "writes");
        let (file, function) = (Some("src/kernel.c".to_owned()), Some("step".to_owned()));
        side.backtrace = vec![Frame { file, function, line: Some(7), pc: None }];
        (side.cycle, side.address, side.variable) =
            (Some(10 + core), Some(DATA), Some("total".into()));
        side
    };
    let mut findings = Findings::default();
    (0..7).for_each(|core| findings.add(Report::race(side(core), side(core + 1)).help("lock it")));
    let [finding] = &findings.finish([])[..] else { panic!("expected one finding") };
    assert_eq!(finding.details["actors"].as_array().unwrap().len(), 8);
    let expected = "\
error[race]: core 0 writes `total` and core 1 writes it, in no set order
 --> src/kernel.c:7
  | (1) core 0 writes `total` (0x00001000) in cycle 10
  |     in step at src/kernel.c:7
  |
 ::: src/kernel.c:7
  | (2) core 1 writes `total` (0x00001000) in cycle 11
  |     in step at src/kernel.c:7
  |
  = note: the same goes for core 2, core 3, core 4, core 5 and 2 more
  = help: lock it";
    assert_eq!(finding.message, expected);
}

#[test]
fn a_rule_must_match_one_side_in_every_key() {
    let mut side = Side::new("core", "writes");
    side.variable = Some("table[3].count".to_owned());
    let (file, function) = (Some("/home/src/a.c".to_owned()), Some("fill_table".to_owned()));
    side.backtrace = vec![Frame::default(), Frame { file, function, line: Some(5), pc: None }];
    let report = Report::race(Side::new("the host", "reads"), side);
    for (rule, covers) in [
        ("race", true),
        ("ordering", false),
        ("* variable=table", true),
        ("race variable=tab", false),
        ("race variable=table[*].count", true),
        ("race function=fill_* file=src/a.c line=5 # why", true),
        ("race function=*l*t*e", true),
        ("race file=rc/a.c", false),
        ("race file=a.c line=6", false),
    ] {
        let rules = Suppressions::parse(Path::new("s"), &format!("format = 1\n{rule}")).unwrap();
        assert_eq!(Findings::new(rules).finish([report.clone()]).is_empty(), covers, "{rule}");
    }
}

#[test]
fn a_bad_rule_is_refused_with_its_line() {
    for (text, message) in [
        ("", "s: a file of suppressions starts with `format = 1`"),
        ("# ours\nformat = 2", "s:2: this corefield reads format 1, not `2`"),
        ("format=1\n\ndeadlock", "s:3: `deadlock` cannot be suppressed; the kinds are race,"),
        ("format=1\nrace file = a.c", "s:2: expected KEY=VALUE, with no spaces, but found `file`"),
        ("format=1\nrace name=a", "s:2: there is no key `name`"),
        ("format=1\nrace line=x", "s:2: `x` is not the number of a line"),
        ("format=1\nrace line=1 line=2", "s:2: `line` is given twice"),
    ] {
        let error = Suppressions::parse(Path::new("s"), text).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
