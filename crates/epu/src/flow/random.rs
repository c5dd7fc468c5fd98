//! Random access: each core names an element of an OCM tensor, and the banks take turns.

use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};
use corefield_observe::check::Use;

use crate::{
    Element, Epu, Ocm, Result, Route, Var,
    element::with_kind,
    error::Line,
    memory::{Handle, Segment},
    model::{Stamp, State, Transfer},
    value::{Layout, Register},
};

impl Epu {
    /// Gives each active core the element of `source` at its `index`, counted in row-major order.
    /// Inactive cores receive zero. Requests that meet at a bank take a cycle each.
    #[track_caller]
    pub fn gather<T: Element>(&self, source: &Ocm<T>, index: &Var) -> Result<Var<T>> {
        self.state.gather(&source.handle, &index.register, Line::caller()).map(Var::new)
    }

    /// Stores each active core's `value` at its `index` in `target`. Where cores name the same
    /// element, the last in reading order wins.
    #[track_caller]
    pub fn scatter<T: Element>(&self, target: &Ocm<T>, index: &Var, value: &Var<T>) -> Result<()> {
        self.state.scatter(&target.handle, &index.register, &value.register, Line::caller())
    }
}

impl State {
    /// Each active core, with the storage offset that it names.
    fn requests(&self, ocm: &Handle, index: &Register, site: Line) -> Result<Vec<(usize, usize)>> {
        self.wait(index.ready, site);
        self.expect_written(index, Use::Address, site);
        let (view, len) = (ocm.view.merged(), ocm.view.len());
        let indices = index.in_array(self, site).ok_or_else(|| self.left_out("address", site))?;
        let requests = self.with_active(site, |active| {
            let mut requests = Vec::with_capacity(self.config.cores());
            for core in
                (0..self.config.cores()).filter(|&core| active.is_none_or(|on| on[core] != 0))
            {
                match usize::try_from(indices[core]) {
                    Ok(at) if at < len => requests.push((core, view.offset_of(view.index_of(at)))),
                    _ => return Err(self.out_of_bounds(core, indices[core], len, "tensor", site)),
                }
            }
            Ok(requests)
        });
        requests.ok_or_else(|| self.left_out("access's predicate", site))?
    }

    fn schedule_random(
        &self,
        route: Route,
        ocm: &Handle,
        requests: &[(usize, usize)],
        site: Line,
    ) -> Stamp {
        let (config, size) = (&self.config, ocm.kind.bytes());
        let (base, mut queues) = (ocm.placement().addresses.start, vec![0; config.banks]);
        for &(_, offset) in requests {
            // OCM addresses fit in 32 bits, where division is quicker.
            queues[(((base + offset * size) / 4) as u32 % config.banks as u32) as usize] += 1;
        }
        let least = config.size as u64 * config.row_cycles;
        let cycles = queues.into_iter().fold(least, u64::max);
        self.note_random_access(cycles, cycles - least, site);
        let transfer = Transfer {
            route,
            ocm,
            bytes: requests.len() * size,
            cycles,
            latency: config.random_start_cycles,
            after: Stamp::default(),
        };
        self.count_moves(1, 1);
        self.schedule(transfer)
    }

    fn gather(self: &Rc<Self>, ocm: &Handle, index: &Register, site: Line) -> Result<Register> {
        let known = ocm.begin_read(self, site)?;
        let requests = self.requests(ocm, index, site)?;
        let mut register = Register::new(self, Layout::ARRAY, known, site);
        register.ready = self.schedule_random(Route::OcmToArray, ocm, &requests, site);
        let read = |lanes: &mut [i32], memory: &[u8]| {
            with_kind!(ocm.kind, T => {
                let memory: &[T] = cast_slice(memory);
                requests.iter().for_each(|&(core, offset)| lanes[core] = memory[offset].to_bits());
            });
        };
        if let Some(lanes) = &mut register.lanes {
            lanes.fill(0);
            read(lanes, &ocm.bytes());
            ocm.taints().inspect(|taints| register.read_taints(site, |lanes| read(lanes, taints)));
        }
        self.check().map(|()| register)
    }

    fn scatter(&self, ocm: &Handle, index: &Register, value: &Register, site: Line) -> Result<()> {
        ocm.check_owner(self, site)?;
        let requests = self.requests(ocm, index, site)?;
        self.wait(value.ready, site);
        self.drain_word(self.schedule_random(Route::ArrayToOcm, ocm, &requests, site), site);
        let lanes = value.in_array(self, site);
        ocm.note_write(lanes.is_some());
        self.check_bus(ocm, site, |visit| {
            requests
                .iter()
                .for_each(|&(_, offset)| visit(Segment { at: 0, len: 1, offset, stride: 1 }));
        });
        let Some(lanes) = lanes else { return self.check() };
        let write = |memory: &mut [u8], lanes: &[i32]| {
            with_kind!(ocm.kind, T => {
                let memory: &mut [T] = cast_slice_mut(memory);
                requests.iter().for_each(|&(core, offset)| memory[offset] = T::from_bits(lanes[core]));
            });
        };
        write(&mut ocm.bytes_mut(), &lanes);
        self.write_taints(ocm, value, write);
        if self.observers.checker.is_some()
            && let Some(cores) = overwritten(ocm, &requests, &lanes)
            && let Some(indices) = index.in_array(self, site)
        {
            self.report_scatter(ocm, cores, indices[cores[0]], site);
        }
        self.check()
    }
}

/// Two cores that scattered to one element: the one whose value was lost, and the one that won.
fn overwritten(ocm: &Handle, requests: &[(usize, usize)], lanes: &[i32]) -> Option<[usize; 2]> {
    let memory = ocm.bytes();
    let &(loser, element) = with_kind!(ocm.kind, T => {
        let memory: &[T] = cast_slice(&memory);
        requests.iter().find(|&&(core, offset)| memory[offset] != T::from_bits(lanes[core]))?
    });
    Some([loser, requests.iter().rfind(|&&(_, offset)| offset == element)?.0])
}
