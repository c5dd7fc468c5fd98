//! Faulty kernels are stopped, with the cause and the line.

use corefield_epu::*;
use corefield_fabric::Record;

use crate::support::*;

fn at(line: u32) -> String {
    format!("{}:{line}", file!())
}

#[track_caller]
fn expect_fault<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("there was no fault") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    assert!(error.to_string().starts_with(file!()), "{error}");
}

#[test]
fn running_out_of_registers_names_the_holders() {
    let epu = chip("q8", &[]);
    let line = line!();
    let _bins = epu.local_array(1000, 0).unwrap();
    let kept: Vec<Var> = (0..24).map(|value| epu.splat(value)).collect();
    assert!(epu.finish().is_ok());
    let _sum = &kept[0] + &kept[1];
    let expected = format!(
        "{}: out of registers: asked for 1 of each core's 1024 words, and 0 are free\n       \
         1000 words held by {}\n         24 words held by {} (24 allocations)",
        at(line + 4),
        at(line + 1),
        at(line + 2),
    );
    assert_eq!(epu.finish().unwrap_err().to_string(), expected);
    let mut record = Record::new("q8");
    epu.fill_record(&mut record);
    assert_eq!(
        (&*record.findings[0].kind, &record.findings[0].message),
        ("out-of-registers", &expected)
    );
}

#[test]
fn running_out_of_ocm_names_the_holders() {
    let epu = chip("q8", &[]);
    let line = line!();
    let first = epu.allocate::<u8>([1, 3, 1024, 1024]).unwrap();
    let _second = epu.allocate::<i16>([1, 1, 1024, 1024]).unwrap();
    drop(first);
    let error = epu.allocate::<i32>([1, 1, 1024, 1024]).unwrap_err();
    let expected = format!(
        "{}: out of OCM: asked for 4194304 bytes ([1, 1, 1024, 1024] of i32), and 6291456 of \
         8388608 are free, at most 3145728 in one piece\n    2097152 bytes held by {}",
        at(line + 4),
        at(line + 2),
    );
    assert_eq!(error.to_string(), expected);
}

#[test]
fn a_fault_in_the_library_also_names_the_caller() {
    let (epu, picture) = (chip("q8", &["core.register_words=20"]), Ddr::zeros([1; 4]).unwrap());
    let (outcome, line) = (kernels::median(&epu, &picture, &picture, 7), line!());
    assert!(outcome.unwrap_err().to_string().ends_with(&format!("called at {}", at(line))));
}

#[test]
fn border_values_that_were_never_fetched_are_an_error() {
    let attempt = |settings: &[&str], kernel: fn(Var, Var) -> Var| {
        let epu = chip("q8", settings);
        let ocm = epu.load(&counting([1, 1, 8, 8]))?;
        let fetch = |border| epu.fetch(&ocm, Tile::default(), Flow::new().border(border));
        epu.write(&ocm, Tile::default(), &kernel(fetch(true)?, fetch(false)?))
    };
    let kind = ErrorKind::UnfetchedBorder;
    attempt(&[], |bordered, bare| bordered.east().east() + bare).unwrap();
    attempt(&["grid.border=4"], |x, _| x.east().east().east().east()).unwrap();
    expect_fault(attempt(&[], |_, bare| bare.north()), kind, "north edge");
    expect_fault(attempt(&[], |bordered, bare| (bordered + bare).west()), kind, "border(true)");
    expect_fault(attempt(&[], |x, _| x.east().east().east()), kind, "used it up");
    expect_fault(
        attempt(&[], |x, _| (x.south().south() + x).neighbours().north),
        kind,
        "south edge",
    );
    expect_fault(attempt(&["grid.border=0"], |x, _| x.east()), kind, "no border cores");
}

#[test]
fn popping_an_empty_bus_is_an_error() {
    expect_fault(chip("q8", &[]).pop::<i8>(), ErrorKind::EmptyBus, "nothing has been staged");
    let staged = || {
        let epu = chip("q8", &[]);
        let ocm = epu.load(&Ddr::<i8>::zeros([1; 4]).unwrap()).unwrap();
        epu.stage(&ocm).unwrap();
        let patches = epu.fetch_patches(&ocm, &Window::new([1, 1]), Run::new(0..1), 0..1, 0);
        (epu, patches.unwrap())
    };
    let (epu, _) = staged();
    epu.pop::<i8>().unwrap();
    expect_fault(epu.pop::<i8>(), ErrorKind::EmptyBus, "has been taken");
    expect_fault(staged().0.pop::<i16>(), ErrorKind::Argument, "is i8, not i16");
    let (epu, patches) = staged();
    let outcome = epu.mac(&mut [epu.accumulator(), epu.accumulator()], &patches);
    expect_fault(outcome, ErrorKind::EmptyBus, "after 1 of these 2");
}

#[test]
fn bad_addresses_and_blank_tensors_are_errors() {
    let epu = chip("q8", &[]);
    let outcome = epu.gather(&epu.load(&counting([1, 1, 1, 10])).unwrap(), &epu.core_index());
    expect_fault(outcome, ErrorKind::OutOfBounds, "row 1, column 2 asked for element 10");
    let epu = chip("q8", &[]);
    epu.local_array(4, 0).unwrap().get(-1);
    expect_fault(epu.finish(), ErrorKind::OutOfBounds, "element -1 of a local array of 4");
    let epu = chip("q8", &[]);
    let outcome = epu.store(&epu.allocate::<u8>([1; 4]).unwrap());
    expect_fault(outcome, ErrorKind::Uninitialised, "nothing has been written");
}

#[test]
fn chips_do_not_mix() {
    let (small, large) = (chip("q8", &[]), chip("q32", &[]));
    let _ = large.row() + small.row();
    expect_fault(large.finish(), ErrorKind::Argument, "another chip");
    let outcome = chip("q8", &[]).stage(&small.load(&counting([1; 4])).unwrap());
    expect_fault(outcome, ErrorKind::Argument, "another chip");
}

#[test]
fn the_cycle_limit_ends_an_endless_loop() {
    let mut options = RunOptions::default();
    options.max_cycles = Some(1000);
    let epu = chip_with("q8", &[], &options);
    let spin = || -> Result<()> {
        while epu.row().ge(0).any()? {}
        Ok(())
    };
    expect_fault(spin(), ErrorKind::CycleLimit, "--max-cycles 1000");
    assert_eq!(epu.profile().cycles(), 1003);
}

#[test]
fn kernels_refuse_shapes_that_do_not_fit() {
    use kernels::*;
    let epu = &chip("q8", &[]);
    let bytes = |shape| Ddr::<u8>::zeros(shape).unwrap();
    let (picture, row, words) =
        (bytes([1, 4, 5, 5]), bytes([1, 1, 1, 4]), counting([1, 1, 1, 4099]));
    let convolve = |weights, convolution| {
        convolve(epu, &picture, &bytes(weights), &picture, &convolution, |sums| {
            Ok(sums.total.into_low().cast())
        })
    };
    let (kind, point) = (ErrorKind::Argument, Window::new([1, 1]));
    expect_fault(
        convolve([4, 3, 1, 1], Convolution::new(point)),
        kind,
        "weights must have the shape [4, 4, 1, 1]",
    );
    expect_fault(convolve([4, 1, 1, 1], Convolution::new(point).groups(3)), kind, "3 groups");
    expect_fault(convolve([4, 4, 1, 1], Convolution::new(point.stride([0, 1]))), kind, "strides");
    expect_fault(
        convolve([4, 4, 6, 6], Convolution::new(Window::new([6, 6]))),
        kind,
        "larger than",
    );
    expect_fault(add(epu, &picture, &row, &picture), kind, "cannot be repeated");
    expect_fault(reduce(epu, &picture, &row, Reduction::Sum), kind, "does not reduce");
    expect_fault(gaussian(epu, &picture, &picture, 4), kind, "3, 5 or 7");
    expect_fault(histogram(epu, &picture, &words, 0, 0), kind, "at least 1 wide");
    expect_fault(
        fft(epu, [&words, &words], [&words, &words], Direction::Forward),
        kind,
        "power of two",
    );
    assert!(epu.finish().is_ok(), "a refused argument does not stop the chip");
}

#[test]
fn a_machine_must_be_a_sensible_epu() {
    let mut machine = Machine::load("q8").unwrap();
    machine.set("grid.size=129").unwrap();
    let refusal = Epu::new(&machine, &RunOptions::default()).err().unwrap();
    assert!(
        refusal
            .to_string()
            .contains("`grid.size` is 129, but it must be a whole number from 1 to 128")
    );
    assert!(Epu::open("e16").err().unwrap().to_string().contains("q16"));
}
