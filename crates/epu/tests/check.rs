//! Faulty kernels and their corrected twins, and the library, under `--check` and `--profile`.
//!
//! A comment such as `// 1` marks the line that a finding's first side must name.

use corefield_epu::{kernels::*, *};
use corefield_fabric::{Finding, Record, Severity};
use corefield_observe::profile::Profile as Profiled;

fn record_of(options: &RunOptions, kernel: impl FnOnce(&Epu) -> Result<()>) -> Record {
    let epu = Epu::new(&options.load_machine("q8").unwrap(), options).unwrap();
    kernel(&epu).unwrap();
    let mut record = Record::new("q8");
    epu.fill_record(&mut record);
    record
}

fn findings_of(kernel: impl FnOnce(&Epu) -> Result<()>) -> Vec<Finding> {
    let mut options = RunOptions::default();
    options.check = true;
    record_of(&options, kernel).findings
}

/// Expects one finding with so many sides from the faulty kernel, and none from its twin.
#[track_caller]
fn twins(kind: &str, words: &str, sides: usize, kernel: impl Fn(&Epu, bool) -> Result<()>) {
    assert_eq!(findings_of(|epu| kernel(epu, true)), []);
    let findings = findings_of(|epu| kernel(epu, false));
    let [finding] = &findings[..] else { panic!("{findings:#?}") };
    assert!(finding.kind == kind && finding.message.contains(words), "{}", finding.message);
    let found = finding.details["sides"].as_array().unwrap();
    assert_eq!(found.len(), sides, "{}", finding.message);
    for (side, number) in found.iter().zip('1'..) {
        assert_eq!(side["file"], file!(), "{}", finding.message);
        let line =
            include_str!("check.rs").lines().nth(side["line"].as_u64().unwrap() as usize - 1);
        let marked = line.unwrap().split_once("// ").is_some_and(|(_, mark)| mark.contains(number));
        assert!(marked, "side {number} of {}", finding.message);
    }
}

fn counting<T: Element>(shape: Shape) -> Result<Ddr<T>> {
    Ddr::from_vec(
        shape,
        (0..shape.iter().product()).map(|at: usize| T::from_bits(at as i32 % 61)).collect(),
    )
}

/// An 8 x 8 tensor, whose last row is written only if it is to be `whole`.
#[track_caller]
fn scratch<T: Element>(epu: &Epu, whole: bool) -> Result<Ocm<T>> {
    let (tensor, rows) = (epu.allocate([1, 1, 8, 8])?, if whole { 8 } else { 7 });
    epu.copy_in(&counting([1, 1, rows, 8])?, &tensor.slice(2, 0..rows)?)?;
    Ok(tensor)
}

const TILE: Tile = Tile { batch: 0, channel: 0, row: 0, col: 0 };

#[test]
fn an_unwritten_row_decides_a_predicate() {
    twins("uninitialised", "8 of the 64 cores", 3, |epu, fixed| {
        let data = scratch::<i32>(epu, fixed)?; // 3
        let mut x = epu.fetch(&data, TILE, Flow::new())?; // 2
        let large = (&x * 3).gt(20);
        epu.when(&large, || x.assign(20)); // 1
        Ok(())
    });
}

#[test]
fn an_unwritten_value_travels_to_a_neighbour_and_ends_a_loop() {
    twins("uninitialised", "decides a branch", 3, |epu, fixed| {
        let data = scratch::<i16>(epu, false)?; // 3
        let x = epu.fetch(&data, TILE, Flow::new().border(true))?; // 2
        let inside = epu.row().lt(if fixed { 6 } else { 7 });
        (inside & x.south().gt(9)).any().map(drop) // 1
    });
}

#[test]
fn an_unwritten_index_decides_an_address() {
    twins("uninitialised", "decides an address", 3, |epu, fixed| {
        let indices = scratch::<i32>(epu, false)?; // 3
        let index = epu.fetch_run(&indices, Run::new(0..64), 0)?; // 2
        let active = epu.core_index().lt(if fixed { 56 } else { 57 });
        let table = epu.load(&counting::<u8>([1, 1, 1, 64])?)?;
        epu.when(&active, || epu.gather(&table, &index)).map(drop) // 1
    });
}

#[test]
fn an_unwritten_broadcast_indexes_a_local_array() {
    twins("uninitialised", "decides an address", 3, |epu, fixed| {
        let bins = scratch::<i32>(epu, fixed)?; // 3
        let mut own = epu.local_array(64, 0)?;
        epu.stage_run(&bins, Run::new(60..61))?; // 2
        own.set(0, epu.pop::<i32>()?);
        own.set(own.get(0), 1); // 1
        Ok(())
    });
}

#[test]
fn a_tile_that_was_left_out_reaches_the_host() {
    twins("uninitialised", "8 of 72 elements, from [0, 0, 8, 0]", 3, |epu, fixed| {
        let result = epu.allocate::<i32>([1, 1, 9, 8])?; // 2
        for tile in 0..if fixed { 9_usize.div_ceil(8) } else { 9 / 8 } {
            epu.write(&result, Tile { row: 8 * tile, ..TILE }, &epu.col())?;
        }
        let output = epu.store(&result)?; // 3
        epu.finish()?;
        output.to_vec().map(drop) // 1
    });
}

#[test]
fn unwritten_weights_pass_through_the_macs() {
    twins("uninitialised", "64 of the 64 cores", 2, |epu, fixed| {
        let weights = scratch::<i8>(epu, fixed)?; // 2
        let (image, window) = (epu.load(&counting::<i8>([1, 8, 8, 8])?)?, Window::new([1, 1]));
        let patches = epu.fetch_patches(&image, &window, Run::new(0..64), 0..8, 0)?;
        let mut sums = [epu.accumulator(), epu.accumulator()];
        epu.stage_run(&weights, Run::new(48..56).rows(2, 8))?;
        epu.mac(&mut sums, &patches)?;
        let [first, second] = sums.map(Accumulator::into_low);
        first.gt(0).any()?;
        second.gt(0).any().map(drop) // 1
    });
}

#[test]
fn a_library_kernel_is_reported_at_the_line_that_called_it() {
    twins("uninitialised", "decides a branch", 3, |epu, fixed| {
        let data = scratch::<u8>(epu, fixed)?; // 3
        let counts = Ddr::<i32>::zeros([1, 1, 1, 4])?;
        histogram(epu, &data, &counts, 0, 16) // 1, 2
    });
}

#[test]
fn cores_scatter_to_one_element() {
    twins("race", "core (0,0) writes", 2, |epu, fixed| {
        let (maxima, row) = (epu.allocate::<i32>([1, 1, 1, 8])?, epu.row());
        let writers = epu.col().le(if fixed { 0 } else { 7 });
        epu.scatter(&maxima, &row, &epu.splat(0))?;
        epu.when(&writers, || epu.scatter(&maxima, &row, &epu.core_index())) // 1, 2
    });
}

#[test]
fn weights_are_replaced_while_the_bus_still_needs_them() {
    twins("race", "the broadcast bus reads", 2, |epu, fixed| {
        let weights = epu.load(&counting::<i32>([1, 1, 1, 4])?)?;
        epu.stage(&weights)?; // 1
        for _ in 0..if fixed { 3 } else { 2 } {
            epu.pop::<i32>()?;
        }
        epu.copy_in(&counting([1, 1, 1, 3])?, &weights.slice(3, 0..3)?) // 2
    });
}

#[test]
fn the_host_reads_while_the_transfer_is_in_flight() {
    twins("race", "call `finish`", 2, |epu, fixed| {
        let output = epu.store(&scratch::<i32>(epu, true)?)?; // 1
        if fixed {
            epu.finish()?;
        }
        output.into_vec().map(drop) // 2
    });
}

#[test]
fn a_column_in_one_bank_earns_advice() {
    twins("bank-conflict", "advice[", 1, |epu, fixed| {
        let pitch = if fixed { 65 } else { 64 };
        let matrix = epu.load(&counting::<u16>([1, 1, 64, 2 * pitch])?)?;
        let first = epu.core_index() * (2 * pitch) as i32;
        (0..20).try_for_each(|col| epu.gather(&matrix, &(&first + col)).map(drop)) // 1
    });
}

#[test]
fn copying_or_masking_an_unwritten_value_is_no_finding() {
    let findings = findings_of(|epu| {
        let (data, copy) = (scratch::<i32>(epu, false)?, epu.allocate([1, 1, 8, 8])?);
        let x = epu.fetch(&epu.load(&epu.store(&data)?)?, TILE, Flow::new())?;
        epu.write(&copy, TILE, &(&x + 1))?;
        let output = epu.store(&copy)?;
        epu.row().lt(7).select(&x, 0).gt(3).any()?;
        x.shifted(Side::North, 1, 0).gt(3).any()?;
        epu.finish()?;
        output.slice(2, 0..7)?.to_vec().map(drop)
    });
    assert_eq!(findings, []);
}

/// Ragged shapes from DDR to DDR, each read by the host.
fn library(epu: &Epu) -> Result<()> {
    fn result<T: Element>(
        epu: &Epu,
        shape: Shape,
        kernel: impl FnOnce(&Ddr<T>) -> Result<()>,
    ) -> Result<()> {
        let output = Ddr::zeros(shape)?;
        kernel(&output)?;
        epu.finish()?;
        output.to_vec().map(drop)
    }
    let shape = [1, 3, 45, 67];
    let image = counting::<u8>(shape)?;
    for size in [3, 7] {
        result(epu, shape, |to| gaussian(epu, &image, to, size))?;
        result(epu, shape, |to| sobel(epu, &image, to, size))?;
        result(epu, shape, |to| median(epu, &image, to, size))?;
    }
    result(epu, shape, |to| add(epu, &image, &image, to))?;
    result(epu, [1, 3, 67, 45], |to| transpose(epu, &image, to))?;
    result(epu, [1, 1, 1, 37], |to| histogram(epu, &image, to, 0, 3))?;
    Ok(())
}

#[test]
fn the_library_gets_no_error_and_watching_changes_no_count() {
    for (machine, ocm) in [("q8", 1 << 23), ("q16", 9000), ("q32", 40_000)] {
        let mut options = RunOptions::default();
        (options.machine, options.set) =
            (Some(machine.to_owned()), vec![format!("ocm.bytes={ocm}")]);
        let plain = record_of(&options, library);
        (options.check, options.profile) = (true, true);
        let watched = record_of(&options, library);
        assert!(
            watched.findings.iter().all(|found| found.severity == Severity::Advice),
            "{:#?}",
            watched.findings
        );
        assert_eq!(watched.sections["epu"], plain.sections["epu"]);
        let profile = Profiled::of(&watched).unwrap().unwrap();
        for (cause, cycles) in profile.causes.iter().zip(&profile.cores[0].cycles) {
            assert_eq!(plain.sections["epu"]["cycles"][&cause.name].as_u64().unwrap_or(0), *cycles);
        }
    }
}

#[test]
fn the_profile_gives_each_line_its_cycles() {
    let (mut options, mut line) = (RunOptions::default(), 0);
    options.profile = true;
    let record = record_of(&options, |epu| {
        let (_scope, x) = (epu.scope("roots"), epu.row());
        line = line!() + 1;
        (0..10).for_each(|_| drop(x.sqrt()));
        Ok(())
    });
    let profile = Profiled::of(&record).unwrap().unwrap();
    let hottest = &profile.lines[0];
    assert_eq!((hottest.line, hottest.cycles.iter().sum::<u64>()), (line, 320));
    assert_eq!(profile.functions[hottest.function].name, "roots");
}

#[test]
fn a_seed_perturbs_the_time_in_the_same_way_every_time() {
    let cycles = |seed| {
        let mut options = RunOptions::default();
        options.perturb = seed;
        let kernel = |epu: &Epu| (0..9).try_for_each(|_| scratch::<i32>(epu, true).map(drop));
        record_of(&options, kernel).cycles
    };
    assert_eq!(cycles(Some(1)), cycles(Some(1)));
    assert!(cycles(Some(1)) != cycles(Some(2)) && cycles(Some(1)) > cycles(None));
}

#[test]
fn a_file_suppresses_a_finding() {
    let (file, mut options) = (tempfile::NamedTempFile::new().unwrap(), RunOptions::default());
    std::fs::write(&file, "format = 1\nrace file=check.rs\n").unwrap();
    let early = |epu: &Epu| epu.store(&scratch::<i32>(epu, true)?)?.to_vec().map(drop);
    options.check = true;
    assert_eq!(record_of(&options, early).findings.len(), 1);
    options.suppress = vec![file.path().to_owned()];
    assert_eq!(record_of(&options, early).findings, []);
}
