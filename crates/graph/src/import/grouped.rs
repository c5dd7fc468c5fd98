//! onnxruntime's `GroupQueryAttention`.

use std::ops::Range;

use super::{
    builder::Builder,
    call::{Call, positive, sizes},
    heads,
    movement::surround,
    normalisation,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Id},
    tensor::{DType, Tensor, element_count},
};

/// Where a step's new tokens lie in the cache.
struct Step {
    /// The new tokens of each sequence.
    count: usize,
    /// For each sequence, its tokens in the cache before this step and after it. A prompt that is
    /// padded on the right has fewer than `count` in between.
    filled: Vec<Range<usize>>,
    /// The rows of the cache that the node gives.
    rows: usize,
    is_first_prompt: bool,
}

impl Step {
    fn read(b: &mut Builder, call: &Call, batch: usize, count: usize) -> Checked<Self> {
        let total = b.assume_number(call.input(6)?, "total_sequence_length")?;
        let total = positive(total as i64, "total_sequence_length")?;
        let lasts = sizes(&b.assume(call.input(5)?)?.ints(), "seqlens_k")?;
        let past = call.optional(3).and_then(|past| b.shape(past).get(2).copied()).unwrap_or(0);
        let (rows, is_first_prompt) = (total.max(past), total == count);
        let filled = |&last: &usize| {
            let before = if is_first_prompt { 0 } else { (last + 1).checked_sub(count)? };
            (before <= past && last < rows).then_some(before..last + 1)
        };
        let filled = lasts.iter().map(filled).collect::<Option<Vec<_>>>();
        let filled = filled.filter(|filled| filled.len() == batch).ok_or_else(|| {
            format!(
                "its seqlens_k {lasts:?} and total_sequence_length {total} do not suit {batch} \
                 sequence(s) of {past} past and {count} new tokens"
            )
        })?;
        Ok(Self { count, filled, rows, is_first_prompt })
    }

    /// The cache with the `new` rows in it.
    fn append(&self, b: &mut Builder, past: Option<Id>, new: Id) -> Checked<Id> {
        let shape = b.shape(new);
        let none = Tensor::float(&[shape[0], shape[1], 0, shape[3]], Vec::new());
        let past = past.unwrap_or_else(|| b.constant(none));
        let own = b.shape(past);
        require!(
            own.len() == 4 && [0, 1, 3].iter().all(|&axis| own[axis] == shape[axis]),
            "its past {own:?} does not suit its new keys and values {shape:?}"
        );
        if own[2] + self.count == self.rows && self.filled.iter().all(|it| it.start == own[2]) {
            return b.concat(&[past, new], 2);
        }
        let mut sequences = Vec::new();
        for (index, filled) in self.filled.iter().enumerate() {
            let (earlier, later) = (b.slice(past, 0, index, 1)?, b.slice(new, 0, index, 1)?);
            let earlier = b.slice(earlier, 2, 0, filled.start)?;
            let both = b.concat(&[earlier, later], 2)?;
            let spare = (self.rows - filled.start - self.count) as i64;
            sequences.push(surround(b, both, &[[0, 0], [0, 0], [0, spare], [0, 0]], 0.0)?);
        }
        b.concat(&sequences, 0)
    }

    /// The position of each new token, as `[batch, count]`.
    fn positions(&self, b: &mut Builder, given: Option<Id>) -> Checked<Id> {
        let (shape, steps) = ([self.filled.len(), self.count], b.count_along(self.count, 1, 2));
        match given {
            Some(given) if self.is_first_prompt => {
                let all = b.reshape(given, &[b.len(given)])?;
                let first = b.slice(all, 0, 0, 1)?;
                b.binary(Binary::Add, steps, first)
            }
            Some(given) => b.reshape(given, &shape),
            None => {
                let each = self.filled.iter().flat_map(|own| own.start..own.start + self.count);
                let each = each.map(|position| position as i64).collect();
                Ok(b.constant(Tensor::integer(DType::I64, &shape, each)))
            }
        }
    }

    /// Which rows of the cache each new token sees.
    fn sight(&self, call: &Call) -> Checked<Tensor> {
        let shape = [self.filled.len(), 1, self.count, self.rows];
        let mut sees = vec![0; element_count(&shape)?];
        let is_causal = call.int("causal", 1) != 0;
        let window = usize::try_from(call.int("local_window_size", -1)).unwrap_or(usize::MAX);
        require!(window > 0, "its `local_window_size` must be positive or -1");
        for (row, sees) in sees.chunks_mut(self.rows).enumerate() {
            let filled = &self.filled[row / self.count];
            let own = filled.start + row % self.count;
            let end = if is_causal { filled.end.min(own + 1) } else { filled.end };
            sees[end.saturating_sub(window)..end].fill(1);
        }
        Ok(Tensor::integer(DType::Bool, &shape, sees))
    }
}

/// The queries, keys and values by head.
fn operands(b: &mut Builder, call: &Call) -> Checked<[Id; 3]> {
    let count = |name: &str| positive(call.required(name)?.int, name);
    let (counts, first) = ([count("num_heads")?, count("kv_num_heads")?], call.input(0)?);
    let (heads, groups) = counts.into();
    require!(b.rank(first) == 3 && b.len(first) > 0, "its queries must have 3 axes, none empty");
    if call.optional(1).is_some() {
        let mut own = |index: usize, count: usize| heads::split(b, call.input(index)?, count);
        return Ok([own(0, heads)?, own(1, groups)?, own(2, groups)?]);
    }
    let (width, all) = (b.shape(first)[2], heads + 2 * groups);
    require!(width.is_multiple_of(all), "its rows of {width} do not make {all} heads");
    let mut own = |start: usize, count: usize| {
        let part = b.slice(first, 2, start * width / all, count * width / all)?;
        heads::split(b, part, count)
    };
    Ok([own(0, heads)?, own(heads, groups)?, own(heads + groups, groups)?])
}

pub(super) fn group_query_attention(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let is_quantised = ["k_quant_type", "v_quant_type"].map(|name| call.text(name, "NONE"));
    require!(is_quantised == ["NONE"; 2], "a quantised cache is not supported");
    // Such a cache drops only positions that the window hides, so a whole one gives the same result.
    require!(
        b.is_decoding || !call.flag("sliding_window_cache"),
        "its `sliding_window_cache` is supported only by `corefield generate`"
    );
    for index in [12, 13].into_iter().chain(16..call.inputs.len()) {
        require!(call.optional(index).is_none(), "its input {index} is not supported");
    }
    let [mut queries, mut keys, values] = operands(b, call)?;
    let shape = b.shape(queries);
    require!(
        b.shape(keys) == b.shape(values)
            && [0, 2, 3].iter().all(|&at| b.shape(keys)[at] == shape[at]),
        "its keys and values do not suit its queries"
    );
    let step = Step::read(b, call, shape[0], shape[2])?;
    for (x, index) in [(&mut queries, 14), (&mut keys, 15)] {
        if let Some(gain) = call.optional(index) {
            require!(b.shape(gain) == shape[3..], "its input {index} must have a head's size");
            let epsilon = call.float("qk_norm_epsilon", 1e-6);
            let unit = normalisation::rows(b, *x, shape[3], false, epsilon)?;
            *x = normalisation::scale_and_shift(b, unit, gain, None)?;
        }
    }
    if call.flag("do_rotary") {
        let positions = step.positions(b, call.optional(9))?;
        let angles = heads::angles_at(b, [call.input(7)?, call.input(8)?], positions)?;
        for x in [&mut queries, &mut keys] {
            *x = heads::rotate(b, *x, angles, call.flag("rotary_interleaved"))?;
        }
    }
    let (keys, values) =
        (step.append(b, call.optional(3), keys)?, step.append(b, call.optional(4), values)?);

    let scaled = heads::scores(b, call, queries, keys)?;
    let mut scores = heads::capped(b, call, scaled)?;
    if let Some(bias) = call.optional(10) {
        require!(b.rank(bias) == 4, "its attention bias must have 4 axes");
        let spare = step.rows as i64 - b.shape(bias)[3] as i64;
        let bias = surround(b, bias, &[[0, 0], [0, 0], [0, 0], [0, spare]], 0.0)?;
        scores = heads::biased(b, scores, bias)?;
    }
    let sees = b.constant(step.sight(call)?);
    let masked = heads::unless(b, sees, scores, f32::MIN.into())?;
    let shares = match call.optional(11) {
        None if !call.flag("smooth_softmax") => heads::shares(b, masked)?,
        // A sink is the score of one more key, whose value is zero.
        sinks => {
            let sinks = sinks.unwrap_or_else(|| b.number(masked, 0.0));
            let sinks = b.reshape(sinks, &[b.len(sinks), 1, 1])?;
            let sinks = b.expand(sinks, &[shape[0], shape[1], shape[2], 1])?;
            let all = b.concat(&[masked, sinks], 3)?;
            let all = heads::shares(b, all)?;
            b.slice(all, 3, 0, step.rows)?
        }
    };
    let mixed = heads::by_group(b, shares, values, false)?;
    let mut results = vec![heads::join(b, mixed)?, keys, values];
    match call.int("qk_output", 0) {
        1 => results.push(heads::unless(b, sees, scores, 0.0)?),
        2 => results.push(shares),
        _ => {}
    }
    Ok(results)
}
