//! Products of single elements of packed words.

use super::multiversion;
use crate::{
    Element,
    element::{Kind, with_kind},
};

multiversion! {
    /// Adds one slot of each word, times the weight of the word's partition.
    fn add_slot(kind: Kind, sums: &mut [i64], words: &[i32], slot: usize, weights: &[i32]) {
        let (cores, shift) = (sums.len() / weights.len(), 8 * kind.bytes() * slot);
        let parts = sums.chunks_mut(cores).zip(words.chunks(cores)).zip(weights);
        with_kind!(kind, T => for ((sums, words), &weight) in parts {
            for (sum, &word) in sums.iter_mut().zip(words) {
                let element = T::from_bits(word.wrapping_shr(shift as u32)).to_bits();
                *sum = sum.wrapping_add(element.wrapping_mul(weight).into());
            }
        })
    }
}
