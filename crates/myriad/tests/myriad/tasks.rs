//! Tasks, mutexes and mailboxes.

use corefield_fabric::Machine;
use corefield_myriad::{Myriad, Reg};

use crate::chip_with;

/// Eight SHAVEs each add 1 to a shared counter 20 times, pausing between the load and the store.
fn count(with_mutex: bool) -> i32 {
    let mut chip = chip_with(&[]);
    let counter = chip.cmx::<i32>(0, 1).unwrap();
    chip.run(async |leon| {
        let mutex = with_mutex.then(|| leon.mutex());
        for index in 0..8 {
            leon.spawn(index, async move |shave| {
                for _ in 0..20 {
                    if let Some(mutex) = mutex {
                        shave.lock(mutex).await;
                    }
                    let old = shave.load::<_, 1>(counter, 0);
                    shave.pause(100).await;
                    let new = shave.add(old, Reg::splat(1));
                    shave.store(counter, 0, new);
                    mutex.into_iter().for_each(|mutex| shave.unlock(mutex));
                }
            });
        }
    })
    .unwrap();
    chip.read(counter)[0]
}

#[test]
fn a_mutex_prevents_lost_updates() {
    assert_eq!(count(true), 160);
    assert!(count(false) < 160);
}

#[test]
fn a_full_mailbox_holds_the_sender_back_and_keeps_the_order() {
    let mut chip = chip_with(&["sync.mailbox_depth=2"]);
    let (sent_at, received) = chip
        .run(async |leon| {
            let mailbox = leon.mailbox::<u64>();
            let sender = leon.spawn(0, async move |shave| {
                let mut times = Vec::new();
                for message in 0..4 {
                    shave.send(mailbox, message).await;
                    times.push(shave.now().await);
                }
                times
            });
            leon.pause(10_000).await;
            let mut received = Vec::new();
            for _ in 0..4 {
                received.push(leon.receive(mailbox).await);
            }
            (leon.join(sender).await, received)
        })
        .unwrap();
    assert_eq!(received, [0, 1, 2, 3]);
    assert!(sent_at[1] < 400 && sent_at[2] > 10_000, "{sent_at:?}");
}

#[test]
fn tasks_on_different_shaves_overlap_and_on_one_take_turns() {
    let cycles = |shaves: [usize; 2]| {
        let mut chip = chip_with(&[]);
        chip.run(async |leon| {
            for task in
                shaves.map(|index| leon.spawn(index, async |shave| shave.integer_ops(10_000)))
            {
                leon.join(task).await;
            }
        })
        .unwrap();
        chip.cycles()
    };
    assert_eq!(cycles([0, 1]), 2 * 250 + 10_000 + 250);
    assert_eq!(cycles([0, 0]), 250 + 2 * 10_000 + 250);
}

#[test]
fn a_polling_loop_that_pauses_sees_the_flag() {
    let mut chip = Myriad::load("myriad2").unwrap();
    let flag = chip.cmx::<u32>(15, 1).unwrap();
    let seen_at = chip.run(async |leon| {
        leon.spawn_leon(1, async move |other| {
            other.pause(5000).await;
            other.store(flag, 0, 1);
        });
        while leon.load(flag, 0) == 0 {
            leon.pause(10).await;
        }
        leon.now().await
    });
    assert!((5250..5280).contains(&seen_at.unwrap()));
}

#[test]
fn a_task_gives_its_cmx_back_when_it_ends() {
    let mut chip = chip_with(&[]);
    chip.run(async |leon| {
        for _ in 0..2 {
            leon.spawn(0, async |shave| _ = shave.alloc::<u8>(96 << 10));
        }
    })
    .unwrap();
    assert_eq!(chip.usage().cmx_peak_bytes[..2], [128 << 10, 32 << 10]);
}

#[test]
fn the_machines_have_the_published_cores_and_cmx() {
    for (name, shaves, cmx_kib) in [("myriad1", 8, 1024), ("myriad2", 12, 2048)] {
        let chip = Myriad::load(name).unwrap();
        assert_eq!(chip.shave_count(), shaves);
        assert_eq!(chip.cmx_free_bytes().iter().sum::<usize>() >> 10, cmx_kib - 32 * shaves);
    }
}

#[test]
fn a_machine_that_makes_no_sense_is_refused_by_key() {
    for (setting, expected) in [
        ("shave.count=9", "`shave.count` is 9, but each of the 9 SHAVEs"),
        ("cmx.tile_kib=48", "power of two"),
        ("cmx.tile_kib=1", "may have 256 tiles"),
        ("cmx.code_kib=128", "must leave room in a slice of 128 KiB"),
        ("dma.engines=0", "from 1 to 64"),
    ] {
        let mut machine = Machine::load("myriad1").unwrap();
        machine.set(setting).unwrap();
        let error = Myriad::new(&machine).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(Myriad::load("e16").err().unwrap().to_string().contains("myriad1, myriad2"));
}
