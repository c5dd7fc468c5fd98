//! ONNX models: reading, import, calibration, lowering, and a run on random data.
#![no_main]

use std::{collections::BTreeMap, hint::black_box, sync::LazyLock};

use corefield::{
    Machine, RunOptions,
    epu::Epu,
    network::{Model, Precision, Settings, infer},
};
use corefield_fuzz::scratch_file;

static MACHINE: LazyLock<Machine> = LazyLock::new(|| Machine::load("q8").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::load(&scratch_file("model.onnx", bytes)) else { return };
    let (mut options, mut settings) = (RunOptions::default(), Settings::default());
    options.threads = Some(1.try_into().unwrap());
    options.max_cycles = Some(2_000_000);
    settings.precision = [Precision::Auto, Precision::Eight, Precision::Sixteen][bytes.len() % 3];
    let epu = Epu::new(&MACHINE, &options).unwrap();
    if let Ok(inference) = infer(&epu, &model, BTreeMap::new(), &settings, |_| {}) {
        black_box(inference.report.to_string());
    }
});
