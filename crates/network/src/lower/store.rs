//! Work that one plan leaves to the next, when a model is planned again and again for new shapes.

use std::{any::Any, collections::HashMap, rc::Rc, sync::Arc};

use super::{Lowered, Lowering};
use crate::{
    format::{Storage, Words},
    plan::{ArrayPlan, BufferId},
    program::Program,
    tensor::Tensor,
};

/// One constant in one encoding.
struct Encoded {
    /// Holding the tensor keeps any other from taking its address.
    _source: Tensor,
    /// Each buffer's name in a session, its type and its length.
    parts: Vec<(String, Storage, usize)>,
    /// The buffers in the plan in hand, if that reads them.
    buffers: Option<Vec<BufferId>>,
    /// What else the encoder found, such as scales.
    details: Rc<dyn Any>,
}

/// The encoded weights and the fitted curves of earlier plans.
///
/// The codes themselves are not here. They go to the first plan that reads them, and from there to
/// a session, so a later plan has those buffers without contents.
#[derive(Default)]
pub(crate) struct Store {
    /// By the address of the tensor's elements, and the name of the encoding.
    encoded: HashMap<(usize, String), Encoded>,
    /// How many buffers have been given a name.
    named: usize,
    /// The programs of curves, by their formulas and formats spelled out.
    pub(super) curves: HashMap<String, Program>,
}

impl Store {
    /// Drops the encodings whose buffers no session `holds`, and forgets the last plan's buffers.
    pub fn start_plan(&mut self, holds: impl Fn(&str) -> bool) {
        self.encoded.retain(|_, entry| entry.parts.iter().all(|(name, ..)| holds(name)));
        self.encoded.values_mut().for_each(|entry| entry.buffers = None);
    }

    /// Gives the buffers that `plan` reads their names in a session.
    pub fn keep(&self, plan: &mut ArrayPlan) {
        for Encoded { parts, buffers, .. } in self.encoded.values() {
            for (&buffer, (name, ..)) in buffers.iter().flatten().zip(parts) {
                plan.keep_constant(buffer, name);
            }
        }
    }
}

impl Lowering<'_> {
    /// The buffers of a constant in the encoding that `tag` names, and that encoding's details.
    /// `encode` runs only if no step of this plan or of an earlier one has asked for the same, so
    /// `tag` must spell out everything besides the elements that its result depends on.
    pub(super) fn encoded<T: 'static>(
        &mut self,
        source: &Tensor,
        tag: String,
        encode: impl FnOnce(&Self) -> Lowered<(Vec<Words>, T)>,
    ) -> Lowered<(Vec<BufferId>, Rc<T>)> {
        let key = (Arc::as_ptr(&source.data).addr(), tag);
        let mut entry = match self.store.encoded.remove(&key) {
            Some(entry) => entry,
            None => {
                let (contents, details) = encode(self)?;
                let describe = |words: &Words| {
                    self.store.named += 1;
                    (format!("weights/{}", self.store.named), words.storage(), words.len())
                };
                let parts = contents.iter().map(describe).collect();
                let buffers = Some(contents.into_iter().map(|words| self.upload(words)).collect());
                Encoded { _source: source.clone(), parts, buffers, details: Rc::new(details) }
            }
        };
        let empty = |&(_, storage, length): &(String, Storage, usize)| self.buffer(storage, length);
        let buffers =
            entry.buffers.get_or_insert_with(|| entry.parts.iter().map(empty).collect()).clone();
        let details =
            Rc::clone(&entry.details).downcast().expect("a tag names one kind of details");
        self.store.encoded.insert(key, entry);
        Ok((buffers, details))
    }
}
