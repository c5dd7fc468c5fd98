//! What each link has carried, for the profiler.

use super::mesh::{Mesh, Side};

const NETWORKS: [&str; 3] = ["write mesh", "read mesh", "off-chip mesh"];

/// The use of one link.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::chip) struct Load {
    pub bytes: u64,
    /// In cycles.
    pub busy: u64,
}

impl Load {
    #[inline]
    pub fn add(&mut self, bytes: u64, busy: u64) {
        (self.bytes, self.busy) = (self.bytes + bytes, self.busy + busy);
    }
}

/// For each network and node, the loads of its router's links, by the [`Side`] that they enter.
pub(in crate::chip) type Loads = [Vec<[Load; Side::ALL.len()]>; NETWORKS.len()];

/// The use of a link between two routers. A read request carries no bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Carried {
    pub network: &'static str,
    pub from: usize,
    /// A neighbour, or else the way off the chip.
    pub to: Option<usize>,
    pub bytes: u64,
    pub busy: u64,
}

impl Mesh {
    /// The links that have been used, if the run is profiled.
    pub fn traffic(&self) -> Vec<Carried> {
        let (cols, mut all) = (self.cols, Vec::new());
        for (network, routers) in NETWORKS.into_iter().zip(self.loads.iter().flatten()) {
            for (from, links) in routers.iter().enumerate() {
                for (side, &Load { bytes, busy }) in Side::ALL.into_iter().zip(links) {
                    let to = match side {
                        _ if busy == 0 => continue,
                        Side::West => Some(from + 1),
                        Side::East => Some(from - 1),
                        Side::North => Some(from + cols),
                        Side::South => Some(from - cols),
                        Side::Core if network == NETWORKS[2] => None,
                        Side::Core => continue,
                    };
                    all.push(Carried { network, from, to, bytes, busy });
                }
            }
        }
        all
    }

    /// The off-chip link's bytes in both directions, its busy cycles, and its most bytes a cycle.
    pub fn link_traffic(&self) -> (u64, u64, f64) {
        let link = &self.link;
        (link.load.bytes, link.load.busy, link.peak_rate())
    }
}
