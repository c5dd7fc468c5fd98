//! Transfers between DDR and OCM.

use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{
    Ddr, Element, Epu, Error, ErrorKind, Ocm, Result, Route,
    element::with_kind,
    error::Line,
    host::copy_strided,
    memory::{Contents, Handle, View},
    model::{Stamp, State, Transfer},
};

impl Epu {
    /// Allocates a tensor in OCM and starts to fill it from `source`. Returns at once; whatever
    /// first uses the tensor waits for it, so calling this early is a prefetch.
    #[track_caller]
    pub fn load<T: Element>(&self, source: &Ddr<T>) -> Result<Ocm<T>> {
        let (shape, own) = (source.shape(), &source.handle);
        let is_whole = own.view == View::dense(shape) && own.is_whole();
        let shared = is_whole.then(|| Rc::clone(&own.storage.buffer.borrow()));
        let target = Ocm::from_handle(self.allocate_handle(shape, T::KIND, shared)?);
        self.copy_in(source, &target)?;
        Ok(target)
    }

    /// Starts to copy an OCM tensor to a new one in DDR.
    #[track_caller]
    pub fn store<T: Element>(&self, source: &Ocm<T>) -> Result<Ddr<T>> {
        let target = Ddr::zeros(source.shape())?;
        self.copy_out(source, &target)?;
        Ok(target)
    }

    /// Starts a copy from DDR to OCM, between views of one shape, like `memCpy`.
    #[track_caller]
    pub fn copy_in<T: Element>(&self, source: &Ddr<T>, target: &Ocm<T>) -> Result<()> {
        self.state.dma(Route::DdrToOcm, &source.handle, &target.handle, Line::caller())
    }

    /// Starts a copy from OCM to DDR, between views of one shape.
    #[track_caller]
    pub fn copy_out<T: Element>(&self, source: &Ocm<T>, target: &Ddr<T>) -> Result<()> {
        self.state.dma(Route::OcmToDdr, &source.handle, &target.handle, Line::caller())
    }
}

impl State {
    fn dma(
        self: &Rc<Self>,
        route: Route,
        source: &Handle,
        target: &Handle,
        site: Line,
    ) -> Result<()> {
        let (mut from, mut to) = (source.view, target.view);
        if from.shape != to.shape {
            let problem =
                format!("cannot copy {:?} to {:?}: the shapes differ", from.shape, to.shape);
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        // An axis that both sides repeat is moved once.
        for axis in 0..4 {
            if from.strides[axis] == 0 && to.strides[axis] == 0 {
                let size = from.shape[axis].min(1);
                (from.shape[axis], to.shape[axis]) = (size, size);
            }
        }
        let (ocm, ddr, known) = if route == Route::DdrToOcm {
            target.check_owner(self, site)?;
            let wanted = !self.cycles_only.get() || source.storage.steering.get();
            (target, from, wanted && source.storage.contents.get() == Contents::Known)
        } else {
            (source, to, source.begin_read(self, site)?)
        };
        if ddr.len() == 0 {
            return Ok(());
        }
        let order = ddr.memory_order();
        let bytes = ddr.len() * ocm.kind.bytes();
        let cycles = self.dma_cycles(ddr.permuted(order).merged(), ocm.kind.bytes());
        let after = Stamp::default();
        let end = self.schedule(Transfer { route, ocm, bytes, cycles, latency: 0, after });

        let copy = |source: &[u8], from: View, memory: &mut [u8]| {
            with_kind!(ocm.kind, T => {
                let (source, memory) = (cast_slice(source), cast_slice_mut(memory));
                copy::<T>(source, from.permuted(order), memory, to.permuted(order));
            });
        };
        let is_there = from == to
            && Rc::ptr_eq(&source.storage.buffer.borrow(), &target.storage.buffer.borrow());
        if known && !is_there {
            copy(&source.bytes(), from, &mut target.bytes_mut());
        }
        if self.observers.checker.is_some() {
            match route {
                Route::OcmToDdr => self.note_outgoing(target, end.at, site),
                _ => self.check_bus(target, site, |visit| to.segments(0..to.len(), visit)),
            }
            if let Some(taints) = source.taints().filter(|_| source.view_taints().is_some()) {
                target.taints_mut(true).iter_mut().for_each(|to| copy(&taints, from, to));
            } else if target.is_whole() {
                target.storage.taints.take();
            } else if let Some(mut to) = target.taints_mut(false) {
                copy(cast_slice(&[0_i32]), View { offset: 0, strides: [0; 4], ..from }, &mut to);
            }
        }
        target.note_write(known);
        if known && target.is_whole() {
            target.storage.contents.set(Contents::Known);
        }
        if known && self.cycles_only.get() {
            target.storage.steering.set(true);
        }
        Ok(())
    }

    /// Each unbroken stretch of DDR takes a whole number of the link's beats.
    fn dma_cycles(&self, ddr: View, element_bytes: usize) -> u64 {
        let config = &self.config;
        let (row_len, gap) = (ddr.shape[3], ddr.strides[3] * element_bytes);
        let row_bytes = (row_len - 1) * gap.min(config.ddr_bytes_per_cycle).max(element_bytes);
        let beats = (row_bytes + element_bytes).div_ceil(config.ddr_bytes_per_cycle);
        let beats = beats * (ddr.len() / row_len);
        let latency = config.ddr_latency_cycles;
        let jitter = self.jitter.as_ref().map_or(0, |random| random.borrow_mut().u64(..=latency));
        latency + jitter + (beats as f64 / config.ddr_efficiency).ceil() as u64
    }
}

fn copy<T: Copy>(source: &[T], mut from: View, target: &mut [T], mut to: View) {
    // Merge outer axes into the rows for as long as the elements stay evenly spaced on both sides.
    for axis in (0..3).rev() {
        let even = |view: &View| view.strides[axis] == view.strides[3] * view.shape[3];
        if !(from.shape[axis] == 1 || (even(&from) && even(&to))) {
            break;
        }
        for view in [&mut from, &mut to] {
            view.shape[3] *= std::mem::replace(&mut view.shape[axis], 1);
        }
    }
    let (len, mut index) = (from.shape[3], [0; 4]);
    for _ in 0..from.len() / len {
        let (source, target) =
            (&source[from.offset_of(index)..], &mut target[to.offset_of(index)..]);
        match (from.strides[3], to.strides[3]) {
            (1, 1) => target[..len].copy_from_slice(&source[..len]),
            (0, 1) => target[..len].fill(source[0]),
            (stride, 1) => copy_strided(&mut target[..len], source, stride),
            (from, to) => (0..len).for_each(|at| target[at * to] = source[at * from]),
        }
        from.next_row(&mut index);
    }
}
