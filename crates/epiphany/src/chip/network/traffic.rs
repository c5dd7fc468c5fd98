//! What each link has carried, for the profiler.

use super::mesh::{Mesh, Side};

const NETWORKS: [&str; 3] = ["write mesh", "read mesh", "off-chip mesh"];

/// The use of one link. A read request carries no bytes.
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

impl Mesh {
    /// The links that have been used, if the run is profiled, and last the off-chip link. Each has
    /// its network, and the nodes at its ends unless they are off the mesh.
    pub(in crate::chip) fn traffic(
        &self,
    ) -> Vec<(&'static str, Option<usize>, Option<usize>, Load)> {
        let (cols, mut all) = (self.cols, Vec::new());
        for (network, routers) in NETWORKS.into_iter().zip(self.loads.iter().flatten()) {
            for (from, links) in routers.iter().enumerate() {
                for (side, &load) in Side::ALL.into_iter().zip(links) {
                    let to = match side {
                        _ if load.busy == 0 => continue,
                        Side::West => Some(from + 1),
                        Side::East => Some(from - 1),
                        Side::North => Some(from + cols),
                        Side::South => Some(from - cols),
                        Side::Core if network == NETWORKS[2] => None,
                        Side::Core => continue,
                    };
                    all.push((network, Some(from), to, load));
                }
            }
        }
        all.push(("off-chip link", None, None, self.link.load));
        all
    }
}
