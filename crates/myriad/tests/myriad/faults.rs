//! Faulty programs. Each must end in an error that names the line marked here.

use std::panic::{AssertUnwindSafe, catch_unwind};

use corefield_fabric::{Chip, Record};
use corefield_myriad::{F32x4, Fault, FaultKind, Myriad, Transfer};

use crate::{chip_with, on_shave};

/// `file:line:` of the line of this file that ends in the comment `// <mark>`.
fn line(mark: &str) -> String {
    let comment = format!("// {mark}");
    let index = include_str!("faults.rs").lines().position(|line| line.ends_with(&comment));
    format!("{}:{}:", file!(), index.unwrap() + 1)
}

#[track_caller]
fn expect<R>(outcome: Result<R, Fault>, kind: FaultKind, parts: &[&str]) {
    let fault = outcome.err().expect("the program must fail");
    assert_eq!(fault.kind(), kind, "{fault}");
    for part in parts {
        assert!(fault.to_string().contains(part), "`{part}` is not in: {fault}");
    }
}

#[test]
fn overflowing_cmx() {
    let mut chip = chip_with(&[]);
    let outcome = on_shave(&mut chip, async |shave| {
        shave.alloc::<f32>(20_000);
        shave.alloc::<f32>(5_000); // too much
    });
    let parts =
        ["SHAVE 0, cycle 251", "20000 bytes asked of slice 0", "18304 free", &line("too much")];
    expect(outcome, FaultKind::CmxOverflow, &parts);
    let outcome = chip.cmx::<u8>(1, (96 << 10) + 1); // from the host
    expect(outcome, FaultKind::CmxOverflow, &[&line("from the host")]);
    expect(chip.ddr::<f64>(usize::MAX), FaultKind::DdrOverflow, &["ddr.size_mib"]);

    let mut record = Record::new("myriad1");
    chip.fill_record(&mut record);
    let kinds: Vec<_> = record.findings.iter().map(|finding| &finding.kind).collect();
    assert_eq!(kinds, ["cmx-overflow", "cmx-overflow", "ddr-overflow"]);
}

#[test]
fn dma_past_the_end_of_a_buffer() {
    let mut chip = chip_with(&[]);
    let (long, source) = (chip.ddr::<f32>(100).unwrap(), chip.source(&[0_f32; 10]));
    let outcome = on_shave(&mut chip, async move |shave| {
        let short = shave.alloc::<f32>(99); // short buffer
        shave.copy(long, short).await; // overrun
    });
    let parts = ["DMA writes past", "element 99", &line("short buffer"), &line("overrun")];
    expect(outcome, FaultKind::DmaOutOfBounds, &parts);

    let outcome = chip.run(async |leon| {
        let transfer = Transfer::new(long.slice(..4), long.slice(4..));
        let transfer = transfer.then(long.rows(1, 10, 10, 10), long); // last row
        _ = leon.start(transfer);
    });
    expect(outcome, FaultKind::DmaOutOfBounds, &["DMA reads past", &line("last row")]);

    let outcome = chip.run(async |leon| leon.copy(source, long).await); // dry
    expect(outcome, FaultKind::DmaOutOfBounds, &["400 bytes asked, 40 left", &line("dry")]);

    for (start, width, count, stride) in [(usize::MAX, 1, 1, 1), (0, 2, 2, usize::MAX)] {
        let rows = long.rows(start, width, count, stride);
        expect(chip.run(async |leon| leon.copy(rows, long).await), FaultKind::DmaOutOfBounds, &[]);
    }
}

#[test]
fn tasks_that_take_two_mutexes_in_opposite_orders() {
    let run = |reversed: bool| {
        chip_with(&[]).run(async |leon| {
            let (a, b) = (leon.mutex(), leon.mutex());
            let orders = [(0, a, b), if reversed { (1, b, a) } else { (1, a, b) }];
            let tasks = orders.map(|(index, first, second)| {
                leon.spawn(index, async move |shave| {
                    shave.lock(first).await; // first lock
                    shave.pause(1000).await;
                    shave.lock(second).await; // second lock
                    shave.unlock(second);
                    shave.unlock(first);
                })
            });
            for task in tasks {
                leon.join(task).await; // join
            }
        })
    };
    let parts = [
        format!("LEON 0 waits at {}", line("join")),
        format!("SHAVE 0 waits at {}", line("second lock")),
        format!("for mutex 1, which SHAVE 1 locked at {}", line("first lock")),
        format!("for mutex 0, which SHAVE 0 locked at {}", line("first lock")),
    ];
    expect(run(true), FaultKind::Deadlock, &parts.each_ref().map(String::as_str));
    run(false).unwrap();
}

#[test]
fn tasks_that_each_wait_for_the_other_to_speak() {
    let outcome = chip_with(&[]).run(async |leon| {
        let (ping, pong) = (leon.mailbox::<u32>(), leon.mailbox::<u32>());
        for (index, own, other) in [(2, ping, pong), (3, pong, ping)] {
            leon.spawn(index, async move |shave| {
                let word = shave.receive(own).await; // listens first
                shave.send(other, word).await;
            });
        }
        let queued = leon.spawn(2, async |_| ());
        leon.join(queued).await;
    });
    let waits = format!("SHAVE 3 waits at {}", line("listens first"));
    let parts = [&waits, "a message in mailbox 1", "queued behind another on SHAVE 2"];
    expect(outcome, FaultKind::Deadlock, &parts);
}

#[test]
fn loads_and_stores_outside_a_buffer_or_outside_the_chip() {
    let mut chip = chip_with(&[]);
    let (near, far) = (chip.cmx::<f32>(0, 6).unwrap(), chip.ddr::<f32>(8).unwrap());
    let outcome = on_shave(&mut chip, async move |shave| {
        shave.store(near, 3, F32x4::splat(0.0)); // straddles
    });
    expect(outcome, FaultKind::OutOfBounds, &["store of elements 3..7", &line("straddles")]);
    let outcome = chip.run(async |leon| leon.load(far, usize::MAX)); // wild
    expect(outcome, FaultKind::OutOfBounds, &["LEON 0", &line("wild")]);
    let outcome = on_shave(&mut chip_with(&[]), async move |shave| {
        shave.load::<_, 4>(far, 0); // not ours
    });
    expect(outcome, FaultKind::Misuse, &["does not belong to this chip", &line("not ours")]);
    let outcome = chip_with(&[]).run(async |leon| leon.load(far, 0));
    expect(outcome, FaultKind::Misuse, &["does not belong to this chip"]);
}

#[test]
fn asking_for_what_the_chip_does_not_have() {
    let mut chip = chip_with(&["sync.mutexes=1"]);
    let misuse = FaultKind::Misuse;
    expect(chip.run(async |leon| _ = leon.spawn(8, async |_| ())), misuse, &["no SHAVE 8"]);
    expect(chip.run(async |leon| _ = leon.spawn_leon(1, async |_| ())), misuse, &["no LEON 1"]);
    expect(chip.run(async |leon| [leon.mutex(), leon.mutex()]), misuse, &["sync.mutexes"]);
    expect(chip.run(async |_| std::future::pending::<()>().await), misuse, &["foreign"]);
    expect(chip.cmx::<u8>(8, 1), misuse, &["no slice 8"]);
    let outcome = chip.run(async |leon| {
        let mutex = leon.mutex();
        leon.unlock(mutex); // not held
    });
    expect(outcome, misuse, &["does not hold", &line("not held")]);
}

#[test]
fn endless_loops_are_stopped() {
    let spin = |chip: &mut Myriad| {
        let flag = chip.cmx::<u32>(0, 1).unwrap();
        chip.run(async |leon| {
            while leon.load(flag, 0) == 0 {
                leon.integer_ops(1);
            }
        })
    };
    let mut chip = chip_with(&["leon.memory_cycles=1000"]);
    expect(spin(&mut chip), FaultKind::Limit, &["must await `pause`", file!()]);
    chip.reset();
    chip.set_max_cycles(Some(5000));
    expect(spin(&mut chip), FaultKind::Limit, &["--max-cycles 5000", file!()]);
    chip.reset();
    let outcome = chip.run(async |leon| {
        let task = leon.spawn(0, async |shave| {
            loop {
                shave.pause(7).await; // for ever
            }
        });
        leon.join(task).await
    });
    expect(outcome, FaultKind::Limit, &["--max-cycles 5000", &line("for ever")]);
}

#[test]
fn the_chip_still_works_after_a_kernel_panics() {
    let mut chip = chip_with(&[]);
    let data = chip.ddr_from(&[9_u8]).unwrap();
    let panicking = || on_shave(&mut chip, async |_| std::panic::resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!(chip.run(async |leon| leon.load(data, 0)).unwrap(), 9);
}
