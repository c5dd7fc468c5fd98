//! Ctrl-C on the EPU and the Myriad. The request is the whole process's, so this is its only test.
#![cfg(all(feature = "epu", feature = "myriad"))]

use corefield_fabric::{Chip, Record, RunOptions, interrupt};
use corefield_myriad::Myriad;

fn message_of(chip: &impl Chip) -> String {
    assert!(interrupt::requested());
    interrupt::set(false);
    let mut record = Record::new("");
    chip.fill_record(&mut record);
    assert_eq!(record.findings[0].kind, "interrupted");
    record.findings.remove(0).message
}

#[test]
fn both_chips_stop_and_say_where_each_core_was() {
    let at = |line: u32| format!("{}:{line}", file!());
    let epu = corefield_epu::Epu::open("q8").unwrap();
    let (mut x, line) = (epu.row(), line!() + 3);
    while epu.check().is_ok() {
        interrupt::set(epu.profile().cycles() > 100);
        x += 1;
    }
    assert!(message_of(&epu).starts_with(&at(line)));

    // A task that awaits is stopped by the engine, and one that never does stops itself.
    for awaits in [true, false] {
        let machine = RunOptions::default().load_machine("myriad1").unwrap();
        let (mut chip, line) = (Myriad::new(&machine).unwrap(), line!());
        let outcome = chip.run(async |leon| {
            let task = leon.spawn(3, async move |shave| {
                shave.pause(9000).await;
                interrupt::set(true);
                loop {
                    if awaits { shave.pause(5).await } else { shave.loop_back() }
                }
            });
            leon.join(task).await
        });
        let message = message_of(&chip);
        assert!(outcome.is_err() && message.contains("SHAVE 3"), "{message}");
        // The engine has got no further than the first pause, however far the task has run ahead.
        assert!(message.contains(&at(line + if awaits { 3 } else { 6 })), "{message}");
        assert!(message.contains(&format!("LEON 0 waits at {}", at(line + 9))), "{message}");
    }
}
