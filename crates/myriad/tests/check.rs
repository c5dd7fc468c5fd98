//! Faulty programs and their corrected twins, and correct idioms, under `--check` and `--profile`.
//!
//! A comment such as `// side` marks each line that a finding must name.

use std::collections::BTreeSet;

use corefield_fabric::{Chip, Finding, Record, RunOptions, Severity};
use corefield_myriad::{kernels::*, *};
use corefield_observe::profile::Profile;

type Outcome = Result<(), Fault>;

fn record_of(options: &RunOptions, program: impl FnOnce(&mut Myriad) -> Outcome) -> Record {
    let mut chip = Myriad::build(&options.load_machine("myriad1").unwrap(), options).unwrap();
    // A fault is in the record too.
    drop(program(&mut chip));
    let mut record = Record::new("myriad");
    chip.fill_record(&mut record);
    if let Some(profile) = Profile::of(&record) {
        for core in profile.unwrap().cores {
            assert_eq!(Some(core.cycles.iter().sum()), record.cycles, "{core:?}");
        }
    }
    record
}

/// The findings must not depend on the machine or on the timing.
fn findings_of(program: impl Fn(&mut Myriad) -> Outcome) -> Vec<Vec<Finding>> {
    let runs = [("myriad1", None), ("myriad2", None), ("myriad1", Some(1)), ("myriad1", Some(2))];
    let run = |(machine, seed): (&str, _)| {
        let mut options = RunOptions::default();
        (options.machine, options.perturb) = (Some(machine.to_owned()), seed);
        (options.check, options.profile) = (true, true);
        record_of(&options, &program).findings
    };
    runs.map(run).into()
}

/// Expects findings of `kind` that name just the marked lines of the caller, and none from the twin.
#[track_caller]
fn twins(kind: &str, words: &str, program: impl Fn(&mut Myriad, bool) -> Outcome) {
    let start = std::panic::Location::caller().line() as usize;
    let body =
        include_str!("check.rs").lines().zip(1..).skip(start).take_while(|(text, _)| *text != "}");
    let marked: BTreeSet<u64> =
        body.filter(|(text, _)| text.ends_with("// side")).map(|(_, line)| line).collect();
    assert_eq!(findings_of(|chip| program(chip, true)).concat(), []);
    for findings in findings_of(|chip| program(chip, false)) {
        let text: Vec<&str> = findings.iter().map(|finding| finding.message.as_str()).collect();
        let text = text.join("\n");
        assert!(
            findings.iter().all(|finding| finding.kind == kind) && text.contains(words),
            "{text}"
        );
        let sides =
            findings.iter().flat_map(|finding| finding.details["sides"].as_array().unwrap());
        let lines: BTreeSet<u64> = sides.map(|side| side["line"].as_u64().unwrap()).collect();
        assert_eq!(lines, marked, "{text}");
    }
}

/// Runs `body` on the first SHAVEs, with a mutex and a mailbox.
async fn on_shaves(
    leon: &mut Leon,
    count: usize,
    body: impl AsyncFn(&mut Shave, Mutex, Mailbox<u32>) + Copy + 'static,
) {
    let (mutex, mailbox) = (leon.mutex(), leon.mailbox());
    let spawn = |at| leon.spawn(at, async move |shave| body(shave, mutex, mailbox).await);
    for task in (0..count).map(spawn).collect::<Vec<_>>() {
        leon.join(task).await;
    }
}

fn alone(chip: &mut Myriad, body: impl AsyncFnOnce(&mut Shave) + 'static) -> Outcome {
    chip.run(async |leon| drop(leon.spawn(0, body)))
}

#[test]
fn shaves_add_to_one_total_without_the_mutex() {
    twins("race", "in no set order", |chip, fixed| {
        let total = chip.cmx::<i32>(0, 1)?;
        let add = async move |shave: &mut Shave, mutex, _| {
            if fixed {
                shave.lock(mutex).await;
            }
            let old: Reg<i32, 1> = shave.load(total, 0); // side
            let new = shave.add(old, Reg::splat(1));
            shave.store(total, 0, new); // side
            if fixed {
                shave.unlock(mutex);
            }
        };
        chip.run(async |leon| on_shaves(leon, 8, add).await)
    });
}

#[test]
fn shares_of_a_result_overlap() {
    twins("race", "SHAVE 0 writes", |chip, fixed| {
        let (result, share) = (chip.cmx::<f32>(3, 16)?, if fixed { 4 } else { 3 });
        let fill = async move |shave: &mut Shave, _, _| {
            shave.store(result, share * shave.index(), F32x4::splat(1.0)); // side
        };
        chip.run(async |leon| on_shaves(leon, 4, fill).await)
    });
}

#[test]
fn the_leon_reads_a_result_before_it_joins() {
    twins("race", "LEON 0 reads", |chip, fixed| {
        let result = chip.cmx::<f32>(0, 1)?;
        chip.run(async |leon| {
            let task = leon.spawn(0, async move |shave| {
                shave.store(result, 0, F32::splat(2.0)); // side
            });
            leon.pause(10_000).await;
            if fixed {
                leon.join(task).await;
            }
            leon.load(result, 0); // side
        })
    });
}

#[test]
fn a_buffer_is_read_while_its_dma_is_in_flight() {
    twins("race", "DMA for SHAVE 0 writes", |chip, fixed| {
        let (data, local) = (chip.ddr_from(&[1.0_f32; 64])?, chip.cmx(0, 64)?);
        alone(chip, async move |shave| {
            let ticket = shave.start(Transfer::new(data, local)); // side
            shave.pause(10_000).await;
            if fixed {
                shave.wait(ticket).await;
            }
            let _: F32x4 = shave.load(local, 60); // side
        })
    });
}

#[test]
fn a_double_buffer_is_refilled_before_it_has_left() {
    twins("race", "wait for the transfer", |chip, fixed| {
        let output = chip.ddr::<i32>(24)?;
        alone(chip, async move |shave| {
            let (buffers, mut leaving) = ([shave.alloc(4), shave.alloc(4)], [None, None]);
            for block in 0..6 {
                if let Some(ticket) = leaving[block % 2].take().filter(|_| fixed) {
                    shave.wait(ticket).await;
                }
                let (from, to) = (buffers[block % 2], output.slice(4 * block..));
                shave.store(from, 0, I32x4::splat(block as i32)); // side
                leaving[block % 2] = Some(shave.start(Transfer::new(from, to))); // side
            }
        })
    });
}

#[test]
fn one_transfer_needs_another_that_it_is_not_linked_to() {
    twins("race", "DMA for LEON 0", |chip, fixed| {
        let (a, b, c) = (chip.ddr_from(&[7_u8; 99])?, chip.cmx(1, 99)?, chip.ddr(99)?);
        chip.run(async |leon| {
            let first = Transfer::new(a, b); // side
            if fixed {
                return drop(leon.start(first.then(b, c)));
            }
            let _ticket = leon.start(first);
            leon.copy(b, c).await; // side
        })
    });
}

#[test]
fn a_message_is_sent_before_its_data_is_written() {
    twins("race", "mailbox", |chip, fixed| {
        let data = chip.cmx::<i32>(0, 4)?;
        let pass = async move |shave: &mut Shave, _, mailbox| {
            if shave.index() == 1 {
                shave.receive(mailbox).await;
                let _: I32x4 = shave.load(data, 0); // side
            } else if fixed {
                shave.store(data, 0, I32x4::splat(5));
                shave.send(mailbox, 0).await;
            } else {
                shave.send(mailbox, 0).await;
                shave.store(data, 0, I32x4::splat(5)); // side
            }
        };
        chip.run(async |leon| on_shaves(leon, 2, pass).await)
    });
}

#[test]
fn a_flag_is_raised_before_its_data_is_written() {
    twins("race", "SHAVE 0 writes", |chip, fixed| {
        let (data, flag) = (chip.cmx::<i32>(0, 4)?, chip.cmx::<i32>(0, 1)?);
        chip.run(async |leon| {
            leon.spawn(0, async move |shave| {
                shave.store(flag, 0, Reg::<_, 1>::splat(i32::from(!fixed)));
                shave.store(data, 0, I32x4::splat(5)); // side
                if fixed {
                    shave.store(flag, 0, Reg::<_, 1>::splat(1));
                }
            });
            leon.until(flag, 0, |raised| raised == 1).await;
            leon.load(data, 3); // side
        })
    });
}

#[test]
fn an_unwritten_lane_decides_a_branch() {
    twins("uninitialised", "decides a branch", |chip, fixed| {
        let data = chip.ddr_from(&[1.0_f32; 3])?;
        alone(chip, async move |shave| {
            let local = shave.alloc::<f32>(4);
            shave.copy(data, local).await;
            let x: F32x4 = shave.load(local, 0); // side
            let x = shave.mul(x, x);
            let x = shave.shuffle(x, F32x4::splat(0.0), [0, 1, 2, if fixed { 4 } else { 3 }]);
            let sum = shave.sum(x);
            shave.read(sum); // side
        })
    });
}

#[test]
fn a_sum_that_was_never_cleared_reaches_the_host() {
    twins("uninitialised", "is put out", |chip, fixed| {
        let output = chip.ddr::<i16>(4)?;
        alone(chip, async move |shave| {
            let (sums, narrow) = (shave.alloc::<i32>(4), shave.alloc(4));
            if fixed {
                shave.store(sums, 0, I32x4::splat(0));
            }
            let old: I32x4 = shave.load(sums, 0); // side
            let new = shave.add(old, Reg::splat(3));
            let new = shave.convert::<i16, _, _>(new);
            shave.store(narrow, 0, new);
            shave.copy(narrow, output).await;
        })?;
        assert_eq!(chip.read(output), [3; 4]); // side
        Ok(())
    });
}

#[test]
fn the_unwritten_end_of_a_row_reaches_a_sink() {
    twins("uninitialised", "is put out", |chip, fixed| {
        let (display, frame) = (chip.sink::<u8>(), chip.ddr(20)?);
        alone(chip, async move |shave| {
            let row = shave.alloc::<u8>(20);
            shave.store(row, 0, U8x16::splat(9));
            shave.copy(row, frame).await; // side
            shave.copy(frame.slice(..if fixed { 16 } else { 20 }), display).await; // side
        })
    });
}

#[test]
fn two_mutexes_are_taken_in_opposite_orders() {
    twins("deadlock", "mutex 1, which SHAVE 0 locked", |chip, fixed| {
        chip.run(async |leon| {
            let [a, b] = [leon.mutex(), leon.mutex()];
            for (at, [first, second]) in
                [[b, a], if fixed { [b, a] } else { [a, b] }].into_iter().enumerate()
            {
                leon.spawn(at, async move |shave| {
                    shave.lock(first).await;
                    shave.pause(5000).await;
                    shave.lock(second).await; // side
                    shave.unlock(first);
                    shave.unlock(second);
                });
            }
        })
    });
}

#[test]
fn a_barrier_counts_on_one_shave_too_many() {
    twins("deadlock", "a change of element 0 of the buffer", |chip, fixed| {
        let arrived = chip.cmx::<i32>(0, 1)?;
        chip.run(async |leon| {
            let mutex = leon.mutex();
            for at in 0..3 {
                leon.spawn(at, async move |shave| {
                    shave.pause(3000 * at as u32).await;
                    shave.lock(mutex).await;
                    let old: Reg<i32, 1> = shave.load(arrived, 0);
                    let new = shave.add(old, Reg::splat(1));
                    shave.store(arrived, 0, new);
                    shave.unlock(mutex);
                    shave.until(arrived, 0, |count| count == 4 - i32::from(fixed)).await; // side
                });
            }
        })
    });
}

#[test]
fn a_flag_that_a_slow_transfer_will_set_is_no_deadlock() {
    let findings = findings_of(|chip| {
        let (data, local) = (chip.ddr_from(&[1_i32; 4001])?, chip.cmx::<i32>(0, 4001)?);
        chip.run(async |leon| {
            let transfer = Transfer::new(data.slice(1..), local.slice(1..));
            let _ticket = leon.start(transfer.then(data.slice(..1), local.slice(..1)));
            leon.until(local, 0, |flag| flag == 1).await;
            assert_eq!(leon.load(local, 4000), 1);
        })
    });
    assert_eq!(findings.concat(), []);
}

#[test]
fn shaves_that_share_a_tile_get_advice() {
    twins("bank-conflict", "advice[", |chip, fixed| {
        let shared = chip.cmx::<f32>(0, 2)?;
        let read = async move |shave: &mut Shave, _, _| {
            let own = shave.alloc(2);
            for _ in 0..4000 {
                let _: Reg<f32, 2> = shave.load(if fixed { own } else { shared }, 0); // side
                shave.integer_ops(2);
            }
        };
        chip.run(async |leon| on_shaves(leon, 8, read).await)
    });
}

#[test]
fn polled_flags_and_a_full_mailbox_order_accesses() {
    let findings = findings_of(|chip| {
        let (ring, counts) = (chip.cmx::<i32>(0, 4)?, chip.cmx::<i32>(1, 2)?);
        let ring_buffer = async move |shave: &mut Shave, _, _| {
            let own = shave.index();
            for item in 0..40 {
                loop {
                    let other: Reg<i32, 1> = shave.load(counts, 1 - own);
                    if shave.read(other)[0] + [4, 0][own] > item {
                        break;
                    }
                    shave.pause(30).await;
                }
                match own {
                    0 => shave.store(ring, item as usize % 4, Reg::<_, 1>::splat(item)),
                    _ => drop(shave.load::<_, 1>(ring, item as usize % 4)),
                }
                shave.store(counts, own, Reg::<_, 1>::splat(item + 1));
            }
        };
        chip.run(async |leon| on_shaves(leon, 2, ring_buffer).await)?;
        // A slot comes round again only after more messages than the mailbox holds.
        let slots = chip.cmx::<i32>(2, 100)?;
        let throttled = async move |shave: &mut Shave, _, mailbox| {
            for item in 0..300 {
                if shave.index() == 0 {
                    shave.store(slots, item % 100, Reg::<_, 1>::splat(1));
                    shave.send(mailbox, 0).await;
                } else {
                    shave.receive(mailbox).await;
                    shave.load::<_, 1>(slots, item % 100);
                }
            }
        };
        chip.run(async |leon| on_shaves(leon, 2, throttled).await)
    });
    assert_eq!(findings.concat(), []);
}

fn product(chip: &mut Myriad) -> Outcome {
    let (m, n, k) = (72, 68, 70);
    let (a, b) = (chip.ddr_from(&vec![1.0; m * k])?, chip.ddr_from(&vec![2.0; k * n])?);
    for tier in Tier::ALL {
        let problem = Sgemm { a, b, c: chip.ddr(m * n)?, m, n, k };
        chip.run(async |leon| sgemm(leon, tier, problem).await)?;
        assert_eq!(chip.read(problem.c), vec![140.0; m * n]);
    }
    Ok(())
}

#[test]
fn sgemm_gets_no_error_and_watching_changes_no_count() {
    let mut options = RunOptions::default();
    let plain = record_of(&options, product);
    (options.check, options.profile) = (true, true);
    let watched = record_of(&options, product);
    assert!(
        watched.findings.iter().all(|found| found.severity == Severity::Advice),
        "{:#?}",
        watched.findings
    );
    assert_eq!(watched.sections["myriad"], plain.sections["myriad"]);
    let profile = Profile::of(&watched).unwrap().unwrap();
    for (core, usage) in
        profile.cores[1..].iter().zip(plain.sections["myriad"]["shaves"].as_array().unwrap())
    {
        assert_eq!(core.cycles[0] + core.cycles[1], usage["busy_cycles"]);
        assert_eq!(core.cycles[2], usage["contention_cycles"]);
    }
    // The sums hold when a limit cuts the run short, too.
    for limit in [1, 700, 9000, 200_000] {
        options.max_cycles = Some(limit);
        assert_eq!(record_of(&options, product).findings[0].kind, "cycle-limit");
    }
}

#[test]
fn samples_share_out_cycles_as_the_lines_spend_them() {
    let (mut options, line) = (RunOptions::default(), u64::from(line!()));
    options.profile = true;
    let record = record_of(&options, |chip| {
        chip.run(async |leon| {
            for _ in 0..20_000 {
                leon.integer_ops(30);
                leon.integer_ops(10);
            }
        })
    });
    let lines = Profile::of(&record).unwrap().unwrap().lines;
    for (found, (line, expected)) in lines.iter().zip([(line + 5, 600_000), (line + 6, 200_000)]) {
        assert_eq!(u64::from(found.line), line);
        assert!(found.cycles[0].abs_diff(expected) < 40_000, "{found:?}");
    }
}

#[test]
fn a_seed_perturbs_the_time_in_the_same_way_every_time() {
    let cycles = |seed| {
        let mut options = RunOptions::default();
        options.perturb = seed;
        record_of(&options, product).cycles
    };
    assert_eq!(cycles(Some(1)), cycles(Some(1)));
    assert!(cycles(Some(1)) != cycles(Some(2)) && cycles(Some(1)) > cycles(None));
}
