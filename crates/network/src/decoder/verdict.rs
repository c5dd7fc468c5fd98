//! Whether a step's logits can be used.

use crate::{
    Error, Model,
    accuracy::{MASK_LIMIT, judge},
    tensor::Tensor,
};

/// The chip's best token may lie this far below the float run's best. The promise is 0.05, and the
/// rest is for the differences between one float runtime and another.
pub(super) const MARGIN: f32 = 0.045;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most error of any part of the logits, as a share of 1.
    pub tolerance: f64,
    /// If the model quantises its own activations, how far that rounding moves the logits.
    pub own_noise: Option<f64>,
}

/// `logits` less the mean of each row. Those that a mask forbids stay as they are.
pub(super) fn centred(logits: &Tensor) -> Tensor {
    let mut values = logits.floats().into_owned();
    let is_allowed = |logit: f32| logit > MASK_LIMIT;
    for row in values.chunks_mut(logits.shape.last().copied().unwrap_or(1)) {
        let allowed = || row.iter().filter(|&&logit| is_allowed(logit));
        let mean = allowed().map(|&logit| f64::from(logit)).sum::<f64>() / allowed().count() as f64;
        row.iter_mut().filter(|logit| is_allowed(**logit)).for_each(|logit| *logit -= mean as f32);
    }
    Tensor::float(&logits.shape, values)
}

/// The error of the logits' worst part.
///
/// An offset that all logits share changes no probability, so it is left out. GPT-2's wanders by a
/// hundred from token to token, and holding it to the tolerance where it is near zero takes floats.
pub(super) fn error(found: &Tensor, expected: &Tensor) -> f64 {
    judge(&centred(found), &centred(expected)).worst
}

/// Refuses a float run whose logits name no best token. Minus infinity only rules a token out.
pub(super) fn check_finite(model: &Model, logits: &Tensor) -> Result<(), Error> {
    match logits.floats().iter().find(|logit| logit.is_nan() || **logit == f32::INFINITY) {
        Some(logit) => Err(Error::at(
            model.path.display(),
            format!("finite logits were expected, but in floating point it gives {logit}"),
        )),
        None => Ok(()),
    }
}

impl Limits {
    /// What is wrong with the logits `found`, whose worst part has that `error`, if anything is.
    ///
    /// Two runtimes that round a model's own quantised tensors differently in one place soon do so
    /// everywhere. Such a model is allowed twice that noise, and has no one best token.
    pub fn fault(&self, found: &[f32], expected: &[f32], error: f64) -> Option<String> {
        let allowed = self.tolerance + 2.0 * self.own_noise.unwrap_or(0.0);
        if error > allowed {
            return Some(format!(
                "the logits are {:.4} % from the float run's, where the tolerance is {:.4} %",
                100.0 * error,
                100.0 * allowed
            ));
        }
        let peak = |logits: &[f32]| logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let (own, best) = (peak(found), peak(expected));
        // Equal logits are all held to it, whichever of them the caller takes.
        let is_wrong = |&token: &usize| found[token] == own && expected[token] < best - MARGIN;
        let token = (0..found.len()).find(is_wrong).filter(|_| self.own_noise.is_none())?;
        Some(format!(
            "the best token is {token}, whose logit in the float run is {:.3} below the best",
            best - expected[token]
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { tolerance: 0.02, own_noise: None };

    #[test]
    fn another_best_token_passes_only_in_a_near_tie() {
        assert_eq!(LIMITS.fault(&[5.0, 5.1, 0.0], &[5.04, 5.0, 0.0], 0.01), None);
        assert!(LIMITS.fault(&[5.0, 5.1, 0.0], &[5.06, 5.0, 0.0], 0.01).is_some());
        assert!(LIMITS.fault(&[5.0, 5.0, 0.0], &[5.06, 5.0, 0.0], 0.01).is_some());
    }

    #[test]
    fn an_offset_that_all_logits_share_is_no_error() {
        let logits = |offset: f32, gain: f32| {
            Tensor::float(&[64], (-32..32).map(|at| offset + gain * at as f32).collect())
        };
        assert_eq!(error(&logits(8.0, 1.0), &logits(0.0, 1.0)), 0.0);
        assert!(error(&logits(1000.0, 1.1), &logits(1000.0, 1.0)) > 0.09);
    }

    #[test]
    fn the_right_token_does_not_excuse_inaccurate_logits() {
        assert!(LIMITS.fault(&[5.0, 1.0], &[5.0, 0.0], 0.2).is_some());
    }
}
