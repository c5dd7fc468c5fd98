//! Choosing a token from its logits.

/// Chooses the best token, or draws one at a temperature.
pub(crate) struct Sampler {
    /// The temperature and the generator, unless decoding is greedy.
    random: Option<(f64, fastrand::Rng)>,
}

impl Sampler {
    /// It is greedy unless it has a seed and a temperature above 0.
    pub fn new(seed: Option<u64>, temperature: Option<f64>) -> Self {
        let temperature = temperature.filter(|&temperature| temperature > 0.0);
        Self { random: temperature.zip(seed.map(fastrand::Rng::with_seed)) }
    }

    /// Of equal logits, the first counts as the best. Logits with NaN, or with no finite greatest
    /// value, name no token.
    pub fn choose(&mut self, logits: &[f32]) -> Option<u32> {
        let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if !top.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return None;
        }
        let best = logits.iter().position(|&logit| logit == top)?;
        let Some((temperature, random)) = &mut self.random else { return Some(best as u32) };
        // `libm` gives the same bits on every host, so a seed gives the same text.
        let weight = |&logit: &f32| libm::exp((f64::from(logit) - f64::from(top)) / *temperature);
        let weights: Vec<f64> = logits.iter().map(weight).collect();
        let mut left = random.f64() * weights.iter().sum::<f64>();
        let drawn = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        Some(drawn.unwrap_or(best) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::Sampler;

    #[test]
    fn draws_follow_the_softmax_at_the_temperature() {
        // At a temperature of 2, these logits give odds of 1 : 0 : 2 : 4.
        let logits = [0.0, f32::NEG_INFINITY, 4_f32.ln(), 16_f32.ln()];
        let (mut sampler, mut counts) = (Sampler::new(Some(1), Some(2.0)), [0_i32; 4]);
        (0..70_000).for_each(|_| counts[sampler.choose(&logits).unwrap() as usize] += 1);
        assert_eq!(counts[1], 0);
        for (count, expected) in counts.into_iter().zip([10_000, 0, 20_000, 40_000]) {
            assert!((count - expected).abs() < 500, "{counts:?}");
        }
    }

    #[test]
    fn greedy_decoding_takes_the_first_of_the_best_and_refuses_nan() {
        let mut sampler = Sampler::new(Some(1), Some(0.0));
        assert_eq!(sampler.choose(&[1.0, 3.0, 3.0]), Some(1));
        assert_eq!(sampler.choose(&[1.0, f32::NAN]), None);
    }
}
