//! The decoder against plain loops that work out every token's logits from the whole text.

mod onnx;
mod tiny;

use corefield_epu::{Epu, Route};
use corefield_fabric::{Machine, RunOptions};
use corefield_network::{DecodedStep, Decoder, DecoderShape, Event, Model, Precision, Settings};
use onnx::{FLOAT, Graph, INT64};
use tiny::{GROUPS, HEAD, LAYERS, Tiny, VOCABULARY};

const PROMPT: [u32; 5] = [3, 41, 7, 90, 12];
/// Keys and values of 16 bits.
const BYTES_PER_POSITION: usize = LAYERS * 2 * GROUPS * HEAD * 2;

fn shape(capacity: usize) -> DecoderShape {
    DecoderShape { key_value_heads: Some(GROUPS), head_size: Some(HEAD), capacity }
}

fn q16() -> Epu {
    Epu::open("q16").unwrap()
}

/// A chip with that much OCM.
fn chip(ocm_bytes: usize) -> Epu {
    let mut machine = Machine::load("q16").unwrap();
    machine.set(&format!("ocm.bytes={ocm_bytes}")).unwrap();
    Epu::new(&machine, &RunOptions::default()).unwrap()
}

fn forced(precision: Precision) -> Settings {
    let mut settings = Settings::default();
    settings.precision = precision;
    settings
}

fn text(length: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u32(..VOCABULARY as u32)).collect()
}

fn best(logits: &[f32]) -> usize {
    (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap()
}

/// The steps of a prompt and of `count` greedy tokens after it.
fn generate(decoder: &mut Decoder, prompt: &[u32], count: usize) -> Vec<DecodedStep> {
    let mut steps = vec![decoder.step(prompt, |_| {}).unwrap()];
    for _ in 0..count {
        let token = best(&steps[steps.len() - 1].logits) as u32;
        steps.push(decoder.step(&[token], |_| {}).unwrap());
    }
    steps
}

fn logits(steps: Vec<DecodedStep>) -> Vec<Vec<f32>> {
    steps.into_iter().map(|step| step.logits).collect()
}

#[track_caller]
fn assert_promise(step: &DecodedStep, expected: &[f64], tolerance: f64) {
    let noise = step.logits.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2));
    let error = (noise.sum::<f64>() / expected.iter().map(|x| x * x).sum::<f64>()).sqrt();
    assert!(error <= tolerance, "the logits are off by {error}");
    let shortfall = expected.iter().fold(f64::MIN, |a, &b| a.max(b)) - expected[best(&step.logits)];
    assert!(shortfall <= 0.05, "the best token is {shortfall} below the true best");
}

/// Feeds `tokens` in steps of those `lengths`, and holds each step to the promise.
fn follow(tiny: &Tiny, tokens: &[u32], lengths: &[usize], settings: &Settings) -> Vec<DecodedStep> {
    let (epu, model) = (q16(), tiny.model());
    let mut decoder = Decoder::new(&epu, &model, shape(tokens.len()), settings).unwrap();
    let step = |&length: &usize| {
        let step = decoder.step(&tokens[decoder.context()..][..length], |_| {}).unwrap();
        let expected = tiny.logits(&tokens[..decoder.context()]);
        assert_promise(&step, &expected, settings.relative_tolerance());
        step
    };
    let steps: Vec<DecodedStep> = lengths.iter().map(step).collect();
    let counted = steps.iter().map(|step| step.profile.cycles() + step.discarded.cycles());
    assert_eq!(counted.sum::<u64>(), epu.finish().unwrap().cycles());
    steps
}

#[test]
fn steps_of_any_length_give_the_logits_of_the_whole_text() {
    for lengths in [&[1, 1, 1, 1, 9, 1, 2, 1][..], &[20, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1], &[32]] {
        let steps = follow(&Tiny::new(), &text(32), lengths, &Settings::default());
        assert!(steps.iter().all(|step| step.plans == 1));
    }
}

#[test]
fn a_long_prompt_is_taken_in_pieces() {
    follow(&Tiny::new(), &text(531), &[530, 1], &Settings::default());
}

#[test]
fn a_cache_that_no_product_reads_directly_gives_the_same_logits() {
    let tiny = Tiny { bends_keys: true, ..Tiny::new() };
    follow(&tiny, &text(12), &[4, 1, 1, 5, 1], &Settings::default());
}

#[test]
fn a_past_may_be_cast_to_float16() {
    follow(&Tiny { casts_past: true, ..Tiny::new() }, &text(6), &[4, 1, 1], &Settings::default());
}

#[test]
fn huge_activations_at_the_first_position_are_planned_for() {
    for centres in [false, true] {
        let mut tiny = Tiny { centres, ..Tiny::new() };
        tiny.places.iter_mut().for_each(|x| *x += 0.5);
        tiny.places[3] = 5000.0;
        let steps = follow(&tiny, &text(8), &[5, 1, 1, 1], &Settings::default());
        assert!(steps.iter().all(|step| step.plans == 1));
    }
}

#[test]
fn a_tight_tolerance_and_the_wide_precisions_are_kept() {
    for precision in [Precision::Auto, Precision::ThirtyTwo, Precision::Float] {
        let mut settings = forced(precision);
        settings.tolerance = 0.002;
        follow(&Tiny::new(), &text(6), &[4, 1, 1], &settings);
    }
}

/// A model whose position 20 is `gain` times the size of the rest, and so are its keys and values.
fn with_outlier(gain: f32) -> Tiny {
    let mut tiny = Tiny { normalises: false, ..Tiny::new() };
    let width = tiny.embeddings.len() / VOCABULARY;
    tiny.places[20 * width..][..width].iter_mut().for_each(|x| *x *= gain);
    tiny.layers.iter_mut().flat_map(|layer| &mut layer[0]).for_each(|x| *x /= gain);
    tiny
}

#[test]
fn a_cache_that_outgrows_its_range_keeps_its_earlier_positions() {
    let steps =
        follow(&with_outlier(6.0), &text(24), &[19, 1, 1, 1, 1, 1], &forced(Precision::Sixteen));
    assert!(steps.iter().all(|step| step.plans == 1));
}

#[test]
fn a_step_that_fails_is_run_again_in_dearer_formats() {
    // The outlier takes all the bits of the first formats, and no later query attends to it.
    let (mut tiny, tokens) = (with_outlier(30_000.0), text(24));
    tiny.layers.iter_mut().for_each(|layer| layer[0].fill(0.0));
    tiny.layers.iter_mut().for_each(|layer| layer[2].iter_mut().for_each(|x| *x /= 30_000.0));
    let steps = follow(&tiny, &tokens, &[19, 1, 1, 1, 1, 1], &Settings::default());
    assert!(steps[..2].iter().all(|step| step.plans == 1 && step.discarded.cycles() == 0));
    assert!(steps.iter().any(|step| step.plans > 1 && step.discarded.cycles() > 0));

    let (epu, model, mut warnings) = (q16(), tiny.model(), Vec::new());
    let mut decoder = Decoder::new(&epu, &model, shape(24), &forced(Precision::Sixteen)).unwrap();
    for part in [&tokens[..22], &tokens[22..]] {
        let note = |event: Event| {
            if let Event::Warning(finding) = event {
                warnings.push(finding.kind.clone());
            }
        };
        assert!(decoder.step(part, note).unwrap().error.unwrap() > 0.02);
    }
    assert_eq!(warnings, ["inaccurate"]);
}

#[test]
fn a_token_reads_the_past_once_and_writes_only_its_own_position() {
    // The cache is too large for this OCM to keep.
    let (epu, model) = (chip(64 << 10), Tiny::new().model());
    let mut decoder = Decoder::new(&epu, &model, shape(4096), &forced(Precision::Sixteen)).unwrap();
    let [early, late] =
        [40, 96].map(|count| generate(&mut decoder, &text(count), 4).remove(4).profile);
    assert_eq!(decoder.cache_bytes(), 144 * BYTES_PER_POSITION);
    for step in [&early, &late] {
        let written = step.bytes(Route::OcmToDdr) as usize;
        assert_eq!(written, BYTES_PER_POSITION + 2 * VOCABULARY);
    }
    // Besides its keys and values, a position has a row of four words that scales its scores.
    let growth = (late.bytes(Route::DdrToOcm) - early.bytes(Route::DdrToOcm)) as usize;
    assert!(
        (100 * BYTES_PER_POSITION..=100 * (BYTES_PER_POSITION + LAYERS * 16)).contains(&growth)
    );
}

#[test]
fn weights_that_fit_in_ocm_are_fetched_once() {
    let (epu, model) = (q16(), Tiny::new().model());
    let mut decoder = Decoder::new(&epu, &model, shape(16), &Settings::default()).unwrap();
    let steps = generate(&mut decoder, &PROMPT, 4);
    let fetched = |index: usize| steps[index].profile.bytes(Route::DdrToOcm) as usize;
    assert!(fetched(0) > decoder.weight_bytes() && fetched(4) < decoder.weight_bytes() / 10);
}

#[test]
fn a_prompt_computes_only_its_last_logits() {
    let (epu, model) = (q16(), Tiny::new().model());
    let mut decoder = Decoder::new(&epu, &model, shape(40), &forced(Precision::Sixteen)).unwrap();
    let report = decoder.step(&text(40), |_| {}).unwrap().report().to_json();
    let last = report["layers"].as_array().unwrap().last().unwrap();
    assert_eq!(last["macs"], Tiny::new().embeddings.len());
}

#[test]
fn every_machine_gives_the_same_logits() {
    let model = Tiny::new().model();
    let chips = [q16(), Epu::open("q8").unwrap(), Epu::open("q32").unwrap(), chip(16 << 10)];
    let [first, rest @ ..] = chips.map(|epu| {
        let mut decoder = Decoder::new(&epu, &model, shape(80), &Settings::default()).unwrap();
        logits(generate(&mut decoder, &text(70), 6))
    });
    assert!(rest.iter().all(|other| *other == first));
}

#[test]
fn a_text_after_a_reset_is_what_a_new_decoder_gives() {
    let (epu, model) = (q16(), with_outlier(6.0).model());
    let mut decoder = Decoder::new(&epu, &model, shape(32), &Settings::default()).unwrap();
    let fresh = logits(generate(&mut decoder, &PROMPT, 3));
    generate(&mut decoder, &text(20), 2);
    decoder.reset();
    assert_eq!((decoder.context(), decoder.cache_bytes()), (0, 0));
    assert_eq!(logits(generate(&mut decoder, &PROMPT, 3)), fresh);
}

#[test]
fn a_cycles_only_run_has_the_counts_of_a_full_one() {
    let model = Tiny::new().model();
    let [full, counted] = [false, true].map(|cycles_only| {
        let (epu, mut settings) = (chip(64 << 10), forced(Precision::Sixteen));
        settings.cycles_only = cycles_only;
        let mut decoder = Decoder::new(&epu, &model, shape(32), &settings).unwrap();
        let steps = generate(&mut decoder, &PROMPT, 12);
        assert!(steps.iter().all(|step| step.error.is_none() == cycles_only));
        steps.into_iter().map(|step| step.profile).collect::<Vec<_>>()
    });
    assert_eq!(full, counted);
}

#[test]
fn a_refused_step_leaves_the_context_as_it_was() {
    let (tiny, epu, tokens) = (Tiny::new(), q16(), text(700));
    let model = tiny.model();
    let mut decoder = Decoder::new(&epu, &model, shape(700), &Settings::default()).unwrap();
    decoder.step(&tokens[..4], |_| {}).unwrap();
    for (bad, message) in [
        (&[][..], "at least one token"),
        (&[1, 96], "tokens from 0 to 95 were expected, but one is 96"),
        (&tokens, "room for 700 tokens, and this step needs 704"),
        (&tokens[4..], "the index 600 is outside an axis of 600"),
    ] {
        let error = decoder.step(bad, |_| {}).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
    let step = decoder.step(&tokens[4..6], |_| {}).unwrap();
    assert_promise(&step, &tiny.logits(&tokens[..6]), 0.02);
}

#[test]
fn a_model_that_cannot_decode_is_told_what_was_expected() {
    let refusal = |model: &Model, shape| {
        Decoder::new(&q16(), model, shape, &Settings::default()).err().unwrap().to_string()
    };
    let with_inputs = |names: &[&str], present: Option<&str>| {
        let mut g = Graph::default();
        let table = g.floats(&[4, 4], &[0.5; 16]);
        let tokens = g.input(names[0], INT64, &["batch", "sequence"]);
        let logits = g.node("Gather", &[&table, &tokens]);
        g.output("logits", &logits);
        for name in &names[1..] {
            g.input(name, FLOAT, &["batch", "past_sequence", "4"]);
        }
        if let Some(present) = present {
            let doubled = g.node("Add", &[&logits, &logits]);
            g.output(present, &doubled);
        }
        tiny::load(g)
    };
    let (model, mut broken) = (Tiny::new().model(), Tiny::new());
    broken.layers[1][3][0] = f32::NAN;
    for (error, message) in [
        (refusal(&broken.model(), shape(8)), "finite logits were expected"),
        (refusal(&with_inputs(&["ids"], None), shape(8)), "the integer input `input_ids`"),
        (refusal(&with_inputs(&["input_ids"], None), shape(8)), "no key and value cache"),
        (refusal(&with_inputs(&["input_ids", "sound"], None), shape(8)), "input `sound` is not"),
        (refusal(&with_inputs(&["input_ids", "past_0"], None), shape(8)), "no output `present_0`"),
        (refusal(&model, DecoderShape { head_size: None, ..shape(8) }), "no size of a head"),
        (refusal(&model, shape(20_000_000)), "(5120 MB) were expected to fit in the chip's 4 GiB"),
    ] {
        assert!(error.contains(message), "{error}");
    }
    let (epu, forgetful) = (q16(), with_inputs(&["input_ids", "past_0"], Some("present_0")));
    let mut decoder = Decoder::new(&epu, &forgetful, shape(8), &Settings::default()).unwrap();
    decoder.step(&[1], |_| {}).unwrap();
    let error = decoder.step(&[2], |_| {}).err().unwrap().to_string();
    assert!(error.contains("expected to hold all 2 tokens, not 1"), "{error}");
}
