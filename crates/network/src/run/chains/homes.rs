//! Where a chain's tensors lie while it goes by blocks, and how large those blocks are.

use std::{cell::RefCell, collections::HashMap, ops::Range};

use corefield_epu::{Epu, Result};

use super::{
    super::{map::Operand, memory::Held, placement::Placement},
    cut::{Block, Cut, Frame},
    find::{Chain, Tensor},
};
use crate::{
    format::{Storage, Words},
    plan::{ArrayStep, BufferId},
    view::View,
};

/// Blocks that come from DDR or go to it aim at this share of the whole, so that nearly all of their
/// transfers run beside the work on other blocks.
const BLOCKS_TO_OVERLAP: usize = 16;
/// But they move at least this much, beside which a transfer's latency is small.
const LEAST_BLOCK_BYTES: usize = 32 << 10;
/// With fewer lines in a block, a product would read its other operand far more often than it saves.
const LEAST_PRODUCT_LINES: usize = 4;

/// Whether a tensor of the chain would otherwise spill, or cross DDR more than once.
pub(super) fn gains_from_blocks(chain: &Chain, placement: &Placement) -> bool {
    let internal = || chain.tensors.iter().filter(|own| own.is_internal);
    let alive = |step| internal().filter(|own| own.users.contains(&step)).map(Tensor::bytes).sum();
    let most: usize = chain.links.iter().map(|link| alive(link.step)).max().unwrap_or(0);
    let is_reread = |own: &Tensor| {
        own.goes_by_lines
            && !own.is_internal
            && own.traffic >= 2 * own.length
            && placement.goes_to_ddr(own.buffer)
    };
    most > 0 && !placement.has_room(most + chain.other_bytes) || chain.tensors.iter().any(is_reread)
}

/// A place in OCM for a block of a tensor. Tensors that are never alive together share one.
struct Slot {
    storage: Storage,
    width: usize,
}

pub(super) struct Homes<'a> {
    epu: &'a Epu,
    pub frame: Frame,
    /// The most lines in a block.
    pub lines: usize,
    /// False if OCM cannot hold a block. The chain is then one block, in DDR.
    pub is_on_chip: bool,
    wholes: HashMap<BufferId, Held>,
    /// For each tensor that is held a block at a time: its width, and its slots for even and odd blocks.
    places: HashMap<BufferId, (usize, [usize; 2])>,
    slots: RefCell<Vec<Option<Held>>>,
    /// Room for one matrix of a product's other operand, and which matrix is there.
    matrices: RefCell<HashMap<BufferId, (Held, Option<usize>)>>,
}

impl<'a> Homes<'a> {
    pub fn allocate(epu: &'a Epu, chain: &Chain, wholes: HashMap<BufferId, Held>) -> Result<Self> {
        let (frame, all) = (chain.frame, chain.frame.lines());
        let (places, slots, matrices) = Default::default();
        let mut homes =
            Self { epu, frame, lines: all, is_on_chip: true, wholes, places, slots, matrices };
        let mut slots = homes.assign_slots(chain);
        let deepest = chain.products().map(|product| product.depth).max();
        let least = if deepest.is_some() { LEAST_PRODUCT_LINES.min(all) } else { 1 };
        let line_bytes: usize = slots.iter().map(|slot| slot.width * slot.storage.bytes()).sum();
        // Kernels stage what they stream from DDR in the rest. A product needs a row and a column
        // of 16 bits twice over, and its parameters.
        let spare = (epu.free_ocm() / 16).max(8 * deepest.unwrap_or(0) + 256);
        let wanted = homes.lines_to_overlap(chain);
        let mut budget = epu.free_ocm().saturating_sub(spare + epu.free_ocm() / 16);
        homes.keep_operands(
            chain,
            &mut budget,
            line_bytes * wanted.min(epu.config().cores() / 8),
        )?;
        let mut most = wanted.min(budget / line_bytes.max(1));
        while most >= least {
            homes.lines = round_lines(epu, chain, most);
            if homes.fill_slots(&slots, spare)? {
                return Ok(homes);
            }
            most = homes.lines * 3 / 4;
        }
        (homes.lines, homes.is_on_chip) = (all, false);
        homes.matrices.get_mut().clear();
        slots = homes.assign_slots(chain);
        *homes.slots.get_mut() = vec![None; slots.len()];
        Ok(homes)
    }

    fn is_staged(&self, tensor: &Tensor) -> bool {
        let is_in_ddr = self.wholes.get(&tensor.buffer).is_some_and(|whole| !whole.is_on_chip());
        self.is_on_chip && tensor.goes_by_lines && is_in_ddr
    }

    fn assign_slots(&mut self, chain: &Chain) -> Vec<Slot> {
        // Each slot, and the step from which it is free.
        let mut slots: Vec<(Slot, usize)> = Vec::new();
        self.places.clear();
        for tensor @ &Tensor { buffer, storage, .. } in &chain.tensors {
            let width = tensor.length / self.frame.lines();
            if tensor.is_internal {
                let suits = |(own, free): &(Slot, usize)| {
                    own.width * own.storage.bytes() == width * storage.bytes()
                        && *free <= tensor.users.start
                };
                let slot = slots.iter().position(suits).unwrap_or_else(|| {
                    slots.push((Slot { storage, width }, 0));
                    slots.len() - 1
                });
                slots[slot].1 = tensor.users.end;
                self.places.insert(buffer, (width, [slot; 2]));
            } else if self.is_staged(tensor) {
                self.places.insert(buffer, (width, [slots.len(), slots.len() + 1]));
                slots.extend([(); 2].map(|()| (Slot { storage, width }, usize::MAX)));
            }
        }
        slots.into_iter().map(|(slot, _)| slot).collect()
    }

    /// The most lines in a block that leave its transfers hidden.
    fn lines_to_overlap(&self, chain: &Chain) -> usize {
        let (all, cores) = (self.frame.lines(), self.epu.config().cores());
        let staged: usize =
            chain.tensors.iter().filter(|own| self.is_staged(own)).map(Tensor::bytes).sum();
        let has_products = chain.products().next().is_some();
        // Every core should have a part in a block's sums, and a row of its products.
        let busy =
            if has_products { cores } else { cores.min(4 * cores.div_ceil(chain.cores_to_a_line)) };
        let blocks = BLOCKS_TO_OVERLAP.min(staged / LEAST_BLOCK_BYTES).max(1);
        all.div_ceil(blocks).next_multiple_of(busy).min(all)
    }

    /// Keeps in OCM what every block would fetch again, while `budget` leaves `needed` for blocks:
    /// a matrix of keys or values, and a mask that all heads share.
    fn keep_operands(&mut self, chain: &Chain, budget: &mut usize, needed: usize) -> Result<()> {
        let epu = self.epu;
        let mut takes = |whole: &Held, length: usize| {
            let bytes = length * whole.storage().bytes();
            let fits = !whole.is_on_chip()
                && bytes + needed <= *budget
                && 2 * bytes <= epu.largest_free_ocm();
            *budget -= if fits { bytes } else { 0 };
            fits
        };
        for link in &chain.links {
            if let (Cut::Product(own), ArrayStep::Product(step)) = (&link.cut, link.work) {
                let (buffer, side) = if self.frame.inner == 1 {
                    (step.weights, own.columns)
                } else {
                    (step.data, own.rows)
                };
                let (whole, length) = (&self.wholes[&buffer], own.depth * side);
                if whole.len() == own.batch * length
                    && !self.matrices.get_mut().contains_key(&buffer)
                    && takes(whole, length)
                {
                    let room = Held::new(epu, whole.storage(), length, true)?;
                    self.matrices.get_mut().insert(buffer, (room, None));
                }
            }
        }
        for tensor in
            chain.tensors.iter().filter(|own| !own.goes_by_lines && own.writers.is_empty())
        {
            let whole = &self.wholes[&tensor.buffer];
            let is_mapped = chain.links.iter().all(|link| {
                matches!(link.cut, Cut::Map { .. })
                    || link.uses.iter().all(|own| own.buffer != tensor.buffer)
            });
            if is_mapped && tensor.traffic >= 2 * tensor.length && takes(whole, whole.len()) {
                self.wholes.insert(tensor.buffer, whole.load(epu)?);
            }
        }
        Ok(())
    }

    /// Allocates every slot, if they fit OCM's gaps with a piece of `spare` left over.
    fn fill_slots(&mut self, slots: &[Slot], spare: usize) -> Result<bool> {
        let (epu, mut held) = (self.epu, vec![None; slots.len()]);
        let bytes = |slot: usize| self.lines * slots[slot].width * slots[slot].storage.bytes();
        let mut order: Vec<usize> = (0..slots.len()).collect();
        order.sort_by_key(|&slot| std::cmp::Reverse(bytes(slot)));
        for slot in order {
            if bytes(slot) > epu.largest_free_ocm() {
                return Ok(false);
            }
            held[slot] =
                Some(Held::new(epu, slots[slot].storage, self.lines * slots[slot].width, true)?);
        }
        let fits = epu.largest_free_ocm() >= spare;
        if fits {
            *self.slots.get_mut() = held;
        }
        Ok(fits)
    }

    pub fn whole(&self, buffer: BufferId) -> Option<&Held> {
        self.wholes.get(&buffer)
    }

    /// The flat tensor that holds a buffer's part in `block`.
    pub fn any(&self, buffer: BufferId, block: &Block) -> Held {
        let held = match self.places.get(&buffer) {
            Some((_, slots)) => self.slots.borrow()[slots[block.number % 2]].clone(),
            None => self.wholes.get(&buffer).cloned(),
        };
        held.expect("a block of a tensor is made before it is used")
    }

    /// The distances in `view`, as they are where the buffer's part in `block` lies.
    pub fn address(&self, buffer: BufferId, block: &Block, view: &View) -> View {
        let (all, own) = (self.frame.inner as isize, block.inner.len() as isize);
        let mut view = view.clone();
        if self.places.contains_key(&buffer) {
            let across = view.strides.iter_mut().filter(|stride| **stride % all == 0);
            across.for_each(|stride| *stride = *stride / all * own);
            view.offset = view.offset / all as usize * own as usize + view.offset % all as usize;
        }
        view
    }

    /// The elements of a buffer that `view` names, all of which are in `block`.
    pub fn operand(&self, buffer: BufferId, block: &Block, mut view: View) -> Operand {
        if let Some((width, _)) = self.places.get(&buffer) {
            view.offset -= block.outer.start * width * self.frame.inner + block.inner.start;
        }
        (self.any(buffer, block), self.address(buffer, block, &view))
    }

    /// The lines of `block` at some of its outer positions.
    pub fn lines_of(&self, buffer: BufferId, block: &Block, outer: Range<usize>) -> Result<Held> {
        let Some(&(width, _)) = self.places.get(&buffer) else {
            return self.part_of_whole(buffer, &Block { outer, ..block.clone() });
        };
        let stretch = width * block.inner.len();
        let offset = (outer.start - block.outer.start) * stretch;
        self.any(buffer, block).view(&View { offset, ..View::dense(&[outer.len() * stretch]) })
    }

    fn part_of_whole(&self, buffer: BufferId, block: &Block) -> Result<Held> {
        let (whole, Frame { outer, inner }) = (&self.wholes[&buffer], self.frame);
        let width = whole.len() / self.frame.lines();
        whole.region([outer, width, inner], [&block.outer, &(0..width), &block.inner])
    }

    /// Some of the matrices in a buffer of that shape, from OCM if there is room for one.
    pub fn matrices(
        &self,
        buffer: BufferId,
        shape: [usize; 3],
        which: &Range<usize>,
    ) -> Result<Held> {
        let whole = self.wholes[&buffer].clone();
        let wanted = match shape {
            [1, ..] => whole,
            [_, rows, columns] => whole.region(shape, [which, &(0..rows), &(0..columns)])?,
        };
        let mut kept = self.matrices.borrow_mut();
        let Some((room, there)) =
            kept.get_mut(&buffer).filter(|(room, _)| room.len() == wanted.len())
        else {
            return Ok(wanted);
        };
        if there.replace(which.start) != Some(which.start) {
            wanted.transfer_to(self.epu, &room.shaped_like(&wanted)?)?;
        }
        Ok(room.clone())
    }

    /// A staged tensor's part in `block`: in DDR, and in OCM.
    fn both_ends(&self, tensor: &Tensor, block: &Block) -> Result<[Held; 2]> {
        let far = self.part_of_whole(tensor.buffer, block)?;
        let near = self.lines_of(tensor.buffer, block, block.outer.clone())?.shaped_like(&far)?;
        Ok([far, near])
    }

    /// Starts to fetch a tensor's part in `block` if it is an input in DDR, and says whether it is.
    pub fn load(&self, tensor: &Tensor, block: &Block) -> Result<bool> {
        if !self.is_staged(tensor) || !tensor.writers.is_empty() {
            return Ok(false);
        }
        let [far, near] = self.both_ends(tensor, block)?;
        far.transfer_to(self.epu, &near)
    }

    /// Makes a tensor's slot its own, before a block of it is written.
    pub fn open(&self, tensor: &Tensor, layer: usize) -> Result<()> {
        if let Some(&(width, [slot, _])) =
            self.places.get(&tensor.buffer).filter(|_| tensor.is_internal)
        {
            // The new tensor has the size of the old, so the gap that this leaves is enough.
            let slot = &mut self.slots.borrow_mut()[slot];
            *slot = None;
            if self.is_on_chip {
                self.epu.name_next_tensor("block of a result", layer);
            }
            *slot = Some(Held::new(self.epu, tensor.storage, self.lines * width, self.is_on_chip)?);
        }
        Ok(())
    }

    /// Starts to send a finished part to DDR, if the tensor belongs there.
    pub fn store(&self, tensor: &Tensor, block: &Block) -> Result<()> {
        if self.is_staged(tensor) {
            let [far, near] = self.both_ends(tensor, block)?;
            near.transfer_to(self.epu, &far)?;
        }
        Ok(())
    }

    /// Copies a tensor's part in `block` to its place in `whole`, outside simulated time.
    pub fn peek_into(&self, tensor: &Tensor, block: &Block, whole: &mut Words) -> Result<()> {
        fn copy<T: Copy>(place: &View, mut part: &[T], whole: &mut [T]) {
            place.for_each_run(|start, count, step| {
                let own = part.split_off(..count).unwrap_or_default();
                whole[start..]
                    .iter_mut()
                    .step_by(step as usize)
                    .zip(own)
                    .for_each(|(to, from)| *to = *from);
            });
        }
        let Frame { outer, inner } = self.frame;
        let place = View::dense(&[outer, tensor.length / self.frame.lines(), inner])
            .slice(0, block.outer.start, block.outer.len(), 1)
            .slice(2, block.inner.start, block.inner.len(), 1);
        match (self.lines_of(tensor.buffer, block, block.outer.clone())?.peek()?, whole) {
            (Words::I8(part), Words::I8(whole)) => copy(&place, &part, whole),
            (Words::I16(part), Words::I16(whole)) => copy(&place, &part, whole),
            (Words::I32(part), Words::I32(whole)) => copy(&place, &part, whole),
            _ => unreachable!("both have the tensor's type"),
        }
        Ok(())
    }
}

/// At most `most` lines: whole matrices, or else as many as fill the array or a partition of it.
fn round_lines(epu: &Epu, chain: &Chain, most: usize) -> usize {
    let (config, period) = (epu.config(), chain.period());
    let mut units = config.partition_counts().map(|count| config.cores() / count);
    let unit = if most >= period { period } else { units.find(|&unit| unit <= most).unwrap_or(1) };
    most - most % unit
}
