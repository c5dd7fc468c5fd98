//! Lets a network's profile speak of its layers and tensors, in place of the kernels' source.

use std::collections::HashMap;

use corefield_observe::{Frame, profile::FrameId};

use crate::Epu;

/// What a tensor is to a layer, such as `result`, and that layer's position.
pub(super) type Purpose = (&'static str, usize);

#[derive(Default)]
pub(super) struct Layers {
    names: Vec<String>,
    /// The layer that is running: its position, and the frame that takes its cycles.
    pub running: Option<(usize, FrameId)>,
    /// Whether any has run.
    pub has_run: bool,
    /// The purpose of the next tensor that is allocated.
    next: Option<Purpose>,
    /// The purpose of the latest tensor at each address of OCM.
    purposes: HashMap<usize, Option<Purpose>>,
}

impl Layers {
    pub fn allocated(&mut self, address: usize) {
        let purpose = self.next.take().or(self.running.map(|(layer, _)| ("work space", layer)));
        self.purposes.insert(address, purpose);
    }

    pub fn purpose_at(&self, address: usize) -> Option<Purpose> {
        self.purposes.get(&address).copied().flatten()
    }

    pub fn describe(&self, (role, layer): Purpose) -> String {
        format!("{role} of {}", self.name(layer))
    }

    fn name(&self, layer: usize) -> String {
        self.names.get(layer).cloned().unwrap_or_else(|| format!("layer {}", layer + 1))
    }
}

impl Epu {
    /// Gives the profile the names of a network's layers, in order.
    #[doc(hidden)]
    pub fn name_layers<'a>(&self, names: impl IntoIterator<Item = &'a str>) {
        if let Some(mut profiler) = self.state.observers.profiler() {
            profiler.layers.names = names.into_iter().map(str::to_owned).collect();
        }
    }

    /// Makes the profile count cycles for the layer at this position, until a phase is named.
    #[doc(hidden)]
    pub fn enter_layer(&self, layer: usize) {
        self.state.is_in_layer.set(true);
        if let Some(mut profiler) = self.state.observers.profiler() {
            let function = Some(profiler.layers.name(layer));
            let frame = profiler.common.frame_id(Frame { function, ..Frame::default() });
            (profiler.layers.running, profiler.layers.has_run) = (Some((layer, frame)), true);
        }
    }

    /// Makes the profile call the next tensor in OCM the `role` of the layer at this position.
    #[doc(hidden)]
    pub fn name_next_tensor(&self, role: &'static str, layer: usize) {
        if let Some(mut profiler) = self.state.observers.profiler() {
            profiler.layers.next = Some((role, layer));
        }
    }
}
