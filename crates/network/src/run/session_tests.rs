//! Hand-made plans that share a session, against plain integer arithmetic.

use corefield_epu::{Epu, Profile, Route};
use corefield_fabric::{Machine, RunOptions};

use super::Session;
use crate::{
    format::{Format, Storage, Words},
    graph::MatMul,
    plan::{
        Access, ArrayPlan, ArrayStep, Buffer, Geometry, Layer, Map, Port, Product, Requantiser,
        Scaling, Stored,
    },
    program::Program,
    tensor::DType,
    view::View,
};

const HEADS: usize = 2;
const DEPTH: usize = 24;

fn buffer(plan: &mut ArrayPlan, storage: Storage, length: usize, words: Option<Words>) -> usize {
    plan.buffers.push(Buffer { storage, length, contents: words });
    plan.buffers.len() - 1
}

fn given(plan: &mut ArrayPlan, codes: &[i16]) -> usize {
    buffer(plan, Storage::I16, codes.len(), Some(Words::I16(codes.to_vec())))
}

/// Ends the plan with the products of each head's query and each of its `rows` of `keys`.
fn multiply(plan: &mut ArrayPlan, mut steps: Vec<ArrayStep>, query: &[i16], keys: usize) {
    let rows = plan.buffers[keys].length / (HEADS * DEPTH);
    let layout = Requantiser {
        bias: (),
        multiplier: (),
        shift: (),
        bias_high: Some(()),
        weight_zero: None,
        offset: None,
    };
    let unscaled = Words::I32([0, 1, 0, 0].repeat(rows));
    let parameters = buffer(plan, Storage::I32, 4 * rows, Some(unscaled));
    let (data, output) = (given(plan, query), buffer(plan, Storage::I32, HEADS * rows, None));
    let product = MatMul { batch: HEADS, rows: 1, depth: DEPTH, columns: rows, transposed: true };
    steps.push(ArrayStep::Product(Product {
        geometry: Geometry::MatMul(product),
        data,
        weights: keys,
        packing: None,
        padding: 0,
        scaling: Scaling::Requantise { parameters, layout, by_matrix: false },
        program: Program::identity(),
        residual: None,
        output,
    }));
    let stored = Stored { buffer: output, format: Format::integer(DType::I32) };
    let (nodes, roundings) = (vec![0], Vec::new());
    plan.layers.push(Layer {
        nodes,
        steps,
        value: 0,
        stored,
        is_long: false,
        method: None,
        roundings,
    });
    plan.outputs.push(Some(Port { stored, high: None }));
}

fn run(session: &mut Session, epu: &Epu, plan: &mut ArrayPlan) -> (Vec<i32>, Profile) {
    let finished = session.run(epu, plan, false, |_, _, _| {});
    let mut finished = finished.unwrap_or_else(|stopped| panic!("{}", stopped.fault));
    let sums = finished.results.values().next().unwrap().map(|sum| sum);
    (sums, finished.layers.remove(0).profile)
}

fn codes(random: &mut fastrand::Rng, count: usize) -> Vec<i16> {
    (0..count).map(|_| random.i16(-999..999)).collect()
}

fn dot(left: &[i16], right: &[i16]) -> i32 {
    left.iter().zip(right).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

fn q16() -> Epu {
    Epu::new(&Machine::load("q16").unwrap(), &RunOptions::default()).unwrap()
}

#[test]
fn weights_that_stay_in_ocm_are_fetched_once() {
    let (epu, mut session, mut random) = (q16(), Session::default(), fastrand::Rng::with_seed(1));
    let (rows, mut fetched) = (300, Vec::new());
    let weights = codes(&mut random, HEADS * rows * DEPTH);
    for turn in 0..4 {
        session.stay_in_ddr(turn == 3);
        let (query, mut plan) = (codes(&mut random, HEADS * DEPTH), ArrayPlan::default());
        let contents = (!session.holds("w")).then(|| Words::I16(weights.clone()));
        assert_eq!(contents.is_some(), turn == 0);
        let keys = buffer(&mut plan, Storage::I16, weights.len(), contents);
        plan.keep_constant(keys, "w");
        multiply(&mut plan, Vec::new(), &query, keys);
        let (sums, profile) = run(&mut session, &epu, &mut plan);
        let expected = weights.chunks(DEPTH).enumerate();
        let expected = expected.map(|(row, own)| dot(own, &query[row / rows * DEPTH..]));
        assert_eq!(sums, expected.collect::<Vec<_>>());
        fetched.push(profile.bytes(Route::DdrToOcm) as usize >= 2 * weights.len());
        assert_eq!(session.resident_bytes().ocm, if turn < 3 { 2 * weights.len() } else { 0 });
    }
    assert_eq!(fetched, [true, false, false, true]);
}

#[test]
fn state_grows_in_place_and_survives_eviction() {
    let (epu, mut session, mut random) = (q16(), Session::default(), fastrand::Rng::with_seed(2));
    let (most, mut history) = (16, Vec::new());
    let (capacity, cache) = (HEADS * most * DEPTH, View::dense(&[HEADS, most, DEPTH]));
    for turn in 0..12 {
        session.stay_in_ddr(turn % 5 >= 3);
        let (query, mut plan) = (codes(&mut random, HEADS * DEPTH), ArrayPlan::default());
        history.push(codes(&mut random, HEADS * DEPTH));
        let (row, flat) =
            (given(&mut plan, &history[turn]), buffer(&mut plan, Storage::I16, capacity, None));
        let window = cache.clone().slice(1, 0, turn + 1, 1);
        let keys = buffer(&mut plan, Storage::I16, window.len(), None);
        plan.keep_state(flat, "keys", capacity, None);
        plan.keep_state(keys, "keys", capacity, Some(window));
        let append = ArrayStep::Map(Map {
            inputs: vec![Access::dense(row, &[HEADS, 1, DEPTH])],
            taps: None,
            program: Program::identity(),
            output: Access { buffer: flat, view: cache.clone().slice(1, turn, 1, 1) },
        });
        multiply(&mut plan, vec![append], &query, keys);
        let of_head = |head: usize| {
            let own = &query[head * DEPTH..][..DEPTH];
            history.iter().map(move |row: &Vec<i16>| dot(own, &row[head * DEPTH..]))
        };
        let expected: Vec<i32> = (0..HEADS).flat_map(of_head).collect();
        assert_eq!(run(&mut session, &epu, &mut plan).0, expected, "turn {turn}");
    }
    let kept = session.peek("keys").unwrap().unwrap().map(|code| code as i16);
    assert_eq!(kept[11 * DEPTH..12 * DEPTH], history[11][..DEPTH]);
    session.forget("keys");
    assert_eq!((session.holds("keys"), epu.free_ocm()), (false, epu.config().ocm_bytes));
}

#[test]
fn a_plan_that_disagrees_with_the_session_is_refused() {
    let (epu, mut session) = (q16(), Session::default());
    let mut attempt = |length: usize, capacity: usize| {
        let mut plan = ArrayPlan::default();
        let state = buffer(&mut plan, Storage::I16, length, None);
        plan.keep_state(state, "s", capacity, None);
        let outcome = session.run(&epu, &mut plan, false, |_, _, _| {});
        outcome.err().map(|stopped| stopped.fault.to_string())
    };
    assert_eq!(attempt(4, 8), None);
    assert!(attempt(9, 8).unwrap().contains("takes 9 of 8 elements"));
    assert!(attempt(4, 16).unwrap().contains("which has 8 of 16 bits"));
}
