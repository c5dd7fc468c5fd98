//! Every way that data moves between the memories and the cores.

mod broadcast;
mod codes;
mod dma;
mod footprint;
mod mac;
mod mosaic;
mod patches;
mod random;
mod run;
mod taps;
mod tile;
mod window;

use std::rc::Rc;

pub(crate) use broadcast::Bus;
pub use codes::Codes;
pub use mosaic::Mosaic;
pub use patches::Patches;
pub use run::Run;
pub use taps::Tap;
pub use tile::{Edge, Flow, Order, Tile};
pub use window::Window;

use crate::{
    Result, Route,
    error::Line,
    memory::Handle,
    model::{Stamp, State, Transfer},
    value::{Layout, Register},
};

/// The size of a flow.
#[derive(Clone, Copy)]
struct FlowSize {
    /// Rows of words that cross the edge of the array.
    rows: usize,
    /// Elements read from OCM, or written to it.
    elements: usize,
}

impl State {
    #[inline(always)]
    fn schedule_flow(&self, route: Route, ocm: &Handle, load: FlowSize) -> Stamp {
        let transfer = Transfer {
            route,
            ocm,
            bytes: load.elements * ocm.kind.bytes(),
            cycles: load.rows as u64 * self.config.row_cycles,
            latency: self.config.flow_start_cycles,
            after: Stamp::default(),
        };
        self.schedule(transfer)
    }

    /// Repeats a write on the checker's taints of unwritten data. `write` is given the taints of
    /// `ocm`, and those of `value` for each core.
    #[inline]
    fn write_taints(&self, ocm: &Handle, value: &Register, write: impl FnOnce(&mut [u8], &[i32])) {
        if self.observers.checker.is_some()
            && let Some(mut memory) = ocm.taints_mut(value.is_tainted)
        {
            write(
                &mut memory,
                &value.array_taints().unwrap_or_else(|| vec![0; self.config.cores()]),
            );
        }
    }

    /// Starts a flow into a new register word, whose lanes the caller fills.
    #[inline(always)]
    fn flow_in(
        self: &Rc<Self>,
        ocm: &Handle,
        layout: Layout,
        load: FlowSize,
        site: Line,
    ) -> Result<Register> {
        let mut register = Register::new(self, layout, ocm.begin_read(self, site)?, site);
        self.check()?;
        register.ready = self.schedule_flow(Route::OcmToArray, ocm, load);
        self.count_moves(0, 1);
        Ok(register)
    }

    /// Starts a flow out of `value`, and says whether the value is there for the caller to store.
    #[inline(always)]
    fn flow_out(&self, ocm: &Handle, value: &Register, load: FlowSize, site: Line) -> Result<bool> {
        ocm.check_owner(self, site)?;
        let known = value.known_to(self, site);
        self.wait(value.ready, site);
        self.drain_word(self.schedule_flow(Route::ArrayToOcm, ocm, load), site);
        self.count_moves(0, 1);
        self.check().map(|()| known)
    }
}
