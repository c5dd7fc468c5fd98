//! What one run of a model leaves to the next: its graph, and its calibration.

use std::{
    rc::Rc,
    sync::{Arc, OnceLock},
};

use crate::{
    Error, Model, Precision, Settings,
    calibration::Calibration,
    digest::Digest,
    fuse::fuse,
    graph::Graph,
    import::{Imported, Memo, import_with},
    inputs::Tensors,
};

/// A graph, and what it was built for.
#[derive(Clone)]
pub(crate) struct Built {
    pub graph: Rc<Graph>,
    /// The inputs whose values went into the graph.
    pub parameters: Vec<String>,
    /// The digest of the inputs' shapes and of those values.
    purpose: String,
}

/// Nothing in it changes a result: each part is used only where working it out again would give the
/// same.
#[derive(Default)]
pub struct Cache {
    model: Arc<OnceLock<String>>,
    memo: Memo,
    last: Option<Built>,
    /// With the digest of all that it depends on.
    pub(crate) calibration: Option<(String, Rc<Calibration>)>,
    /// The samples and their digest, while the caller [holds them](Self::hold_samples).
    pub(crate) held: Option<Option<crate::workload::Samples>>,
    /// Whether the samples are the very inputs that are to be run, and not the user's choice.
    pub samples_are_inputs: bool,
}

pub(crate) fn keeps_exact(settings: &Settings) -> bool {
    matches!(settings.precision, Precision::Auto | Precision::Float)
}

fn purpose(inputs: &Tensors, parameters: &[String], settings: &Settings) -> String {
    let mut digest = Digest::default();
    digest.spelled(keeps_exact(settings));
    for (name, tensor) in inputs {
        digest.spelled((name, &tensor.shape));
        if parameters.contains(name) {
            digest.tensor(tensor);
        }
    }
    digest.finish()
}

fn assumptions(graph: &Graph) -> String {
    let mut digest = Digest::default();
    graph.assumed.iter().for_each(|tensor| digest.tensor(tensor));
    digest.finish()
}

impl Cache {
    /// While `holds`, `--calibrate` must name the same files in every run, and they are looked at
    /// only once.
    pub fn hold_samples(&mut self, holds: bool) {
        self.held = holds.then_some(None);
    }

    /// Empties it, if it has served another model.
    pub(crate) fn serve(&mut self, model: &Model) {
        if !Arc::ptr_eq(&self.model, &model.identity) {
            self.model = Arc::clone(&model.identity);
            (self.memo, self.last, self.calibration) = Default::default();
        }
    }

    /// The graph of `model` for `inputs`. It is the very graph of the last run, if that had the same
    /// shapes, parameters, and computed shapes and conditions.
    pub(crate) fn graph(
        &mut self,
        model: &Model,
        inputs: &Tensors,
        settings: &Settings,
    ) -> Result<Built, Error> {
        let suits = |last: &Built| last.purpose == purpose(inputs, &last.parameters, settings);
        let alike = self.last.take().filter(suits);
        let built = match alike {
            Some(last) if last.graph.assumed.is_empty() => last,
            // Only importing works out the computed shapes and conditions.
            _ => {
                let built = self.build(model, inputs, settings)?;
                alike
                    .filter(|last| assumptions(&last.graph) == assumptions(&built.graph))
                    .unwrap_or(built)
            }
        };
        Ok(self.last.insert(built).clone())
    }

    pub(crate) fn build(
        &mut self,
        model: &Model,
        inputs: &Tensors,
        settings: &Settings,
    ) -> Result<Built, Error> {
        let Imported { mut graph, parameters } =
            import_with(model, inputs, &Tensors::new(), &mut self.memo)?;
        if !parameters.is_empty() {
            // It would keep the weights of every run.
            self.memo = Memo::default();
        }
        fuse(&mut graph, keeps_exact(settings));
        let purpose = purpose(inputs, &parameters, settings);
        Ok(Built { graph: Rc::new(graph), parameters, purpose })
    }
}
