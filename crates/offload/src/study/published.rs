//! Published measurements of the real chips, beside the same on the built-in machines.

use corefield_fabric::{BoxedError, Machine};
use corefield_myriad::{
    Myriad,
    kernels::{Sgemm, Tier, sgemm},
};

/// C has 48 blocks, which share out evenly over 8 SHAVEs and over 12.
const SGEMM_SHAPE: [usize; 3] = [512, 384, 512];
/// About the size of the weights of the classifier layer whose rate was published.
const STREAM_BLOCKS: usize = 60;
const STREAM_BLOCK_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct Comparison {
    pub what: &'static str,
    pub unit: &'static str,
    pub published: f64,
    pub ours: f64,
    pub source: &'static str,
    pub remark: &'static str,
}

pub(super) fn compare() -> Result<Vec<Comparison>, BoxedError> {
    const IONICA: &str = "Ionica and Gregg, IEEE Micro 35, 2015; quoted from memory, unchecked";
    let (first, second) = rayon::join(|| sgemm_rates("myriad1"), || sgemm_rates("myriad2"));
    let ((gflops, per_watt), (_, successor_per_watt)) = (first?, second?);
    Ok(vec![
        Comparison {
            what: "Myriad 1 SGEMM",
            unit: "GFLOPS",
            published: 8.1,
            ours: gflops,
            source: IONICA,
            remark: "Not fitted. The model has no instruction fetch, DRAM pages or chance collisions.",
        },
        Comparison {
            what: "Myriad 1 SGEMM efficiency",
            unit: "GFLOPS/W",
            published: 23.0,
            ours: per_watt,
            source: IONICA,
            remark: "Derived from the headline 0.3 W; the published pair implies 0.35 W.",
        },
        Comparison {
            what: "Myriad 2 SGEMM efficiency",
            unit: "GFLOPS/W",
            published: 25.0,
            ours: successor_per_watt,
            source: "Bakshi and Johnsson, SBAC-PAD 2020, abstract",
            remark: "Derived from the headline 0.6 W. The abstract gives neither rate nor power.",
        },
        Comparison {
            what: "Myriad 2 DDR bandwidth",
            unit: "MB/s",
            published: 2641.0,
            ours: stream_rate("myriad2")?,
            source: "The NCSDK's profile of GoogLeNet, classifier layer: 2519 MiB/s",
            remark: "Fitted: the machine's DDR rate was chosen from this very figure.",
        },
    ])
}

/// GFLOPS, and GFLOPS for each headline watt.
fn sgemm_rates(machine: &str) -> Result<(f64, f64), BoxedError> {
    let mut machine = Machine::load(machine)?;
    machine.set("idle_power_share=1")?;
    let mut chip = Myriad::new(&machine)?;
    let [m, n, k] = SGEMM_SHAPE;
    let (a, b) = (chip.ddr_from(&vec![0.5; m * k])?, chip.ddr_from(&vec![0.25; k * n])?);
    let problem = Sgemm { a, b, c: chip.ddr(m * n)?, m, n, k };
    chip.run(async |leon| sgemm(leon, Tier::Scheduled, problem).await)?;
    let work = (2 * m * n * k) as f64 / 1e9;
    Ok((work / chip.seconds(), work / chip.joules()))
}

/// The MB/s at which all the SHAVEs together bring blocks from DDR.
fn stream_rate(machine: &str) -> Result<f64, BoxedError> {
    let mut chip = Myriad::load(machine)?;
    let data = chip.ddr::<u8>(STREAM_BLOCKS * STREAM_BLOCK_BYTES)?;
    chip.run(async |leon| {
        for index in 0..leon.shave_count() {
            leon.spawn(index, async move |shave| {
                let local = shave.alloc::<u8>(STREAM_BLOCK_BYTES);
                for block in (index..STREAM_BLOCKS).step_by(shave.shave_count()) {
                    let block = data.slice(block * local.len()..(block + 1) * local.len());
                    shave.copy(block, local).await;
                }
            });
        }
    })?;
    Ok(data.len() as f64 / chip.seconds() / 1e6)
}
