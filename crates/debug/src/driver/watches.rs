//! The memory that watchpoints cover, and what has happened to it.

use std::collections::BTreeMap;

use corefield_debug_target::{Access, Accessor};

use super::{Position, breakpoint_table::passes};
use crate::{
    breakpoints::{BreakOn, Breakpoint, Trigger, Watch},
    listing,
    stack::ALL_FRAMES,
    stop::{Hit, Reason, Stop, Watched},
    values::{Place, Style, Value},
    view::View,
};

/// The memory of one watchpoint on one core.
struct Region {
    id: u32,
    core: u32,
    /// A global address.
    address: u32,
    trigger: Trigger,
    /// What it held when it was last looked at.
    bytes: Vec<u8>,
}

/// An access whose effect is yet to be looked at.
struct PendingAccess {
    region: usize,
    access: Access,
    /// Whether it only may have happened.
    is_guess: bool,
    after: Position,
}

#[derive(Default)]
pub struct Watches {
    regions: Vec<Region>,
    /// The bits of an address that lie within one core.
    offset_mask: u32,
    /// Every offset that a region covers lies between these, which rules out most accesses.
    offsets: (u32, u32),
    pending: Vec<PendingAccess>,
}

impl Watches {
    pub fn new(all: &BTreeMap<u32, Breakpoint>, view: View) -> Self {
        let offset_mask = view.offset_mask();
        let mut this = Self { offset_mask, offsets: (u32::MAX, 0), ..Self::default() };
        for (&id, breakpoint) in all.iter().filter(|(_, it)| it.is_enabled) {
            let BreakOn::Data(watch) = &breakpoint.target else { continue };
            let mut cores =
                breakpoint.core.map_or_else(|| view.target.used_cores(), |core| vec![core]);
            cores.truncate(if view.owner(watch.address) == 0 { usize::MAX } else { 1 });
            for core in cores {
                let (address, size) = (view.global(core, watch.address), watch.ty.size());
                let Ok(bytes) = view.read(core, address, size as usize) else { continue };
                let (start, end) = (address & offset_mask, (address & offset_mask) + size);
                let start = if end > offset_mask { 0 } else { start };
                this.offsets = (this.offsets.0.min(start), this.offsets.1.max(end));
                this.regions.push(Region { id, core, address, trigger: watch.trigger, bytes });
            }
        }
        this
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    /// Notes an access that follows the point `after`, and says whether it is to watched memory.
    #[inline]
    pub(super) fn note_access(&mut self, access: Access, after: Position) -> bool {
        let offset = access.address & self.offset_mask;
        if access.len <= 8 && (offset >= self.offsets.1 || offset + access.len <= self.offsets.0) {
            return false;
        }
        for (index, region) in self.regions.iter().enumerate() {
            let overlaps = access.address.wrapping_sub(region.address) < region.bytes.len() as u32
                || region.address.wrapping_sub(access.address) < access.len;
            // A region that is only read must still be kept up to date.
            if overlaps && (access.is_write || region.trigger != Trigger::Change) {
                self.pending.push(PendingAccess { region: index, access, is_guess: false, after });
            }
        }
        !self.pending.is_empty()
    }

    /// Notes that the host may have written any watched memory.
    pub(super) fn note_unseen_writes(&mut self, after: Position) -> bool {
        for (index, region) in self.regions.iter().enumerate() {
            let (address, len) = (region.address, region.bytes.len() as u32);
            let access = Access { by: Accessor::Host, address, len, is_write: true };
            self.pending.push(PendingAccess { region: index, access, is_guess: true, after });
        }
        !self.pending.is_empty()
    }

    /// The stop for the accesses that have taken effect, if any counts, and the point before them.
    pub(super) fn settle(
        &mut self,
        all: &BTreeMap<u32, Breakpoint>,
        view: View,
    ) -> Option<(Position, Stop)> {
        let mut found: Option<(Position, Stop)> = None;
        for PendingAccess { region, access, is_guess, after } in std::mem::take(&mut self.pending) {
            let region = &mut self.regions[region];
            let start = access.address.saturating_sub(region.address) as usize;
            let end = access.address.saturating_add(access.len) - region.address;
            let part = start..region.bytes.len().min(end as usize);
            let Ok(new) = view.read(region.core, region.address + start as u32, part.len()) else {
                continue;
            };
            let changed = part.clone().zip(&new).find(|&(at, byte)| region.bytes[at] != *byte);
            let changed = changed.map(|(at, _)| at).filter(|_| access.is_write);
            let counts = match region.trigger {
                Trigger::Change => changed.is_some(),
                Trigger::Read => !access.is_write,
                Trigger::Access => !is_guess || changed.is_some(),
            };
            let hit = all.get(&region.id).filter(|_| counts).and_then(|breakpoint| {
                let BreakOn::Data(watch) = &breakpoint.target else { return None };
                let note = passes(breakpoint, view, region.core)
                    .filter(|_| is_live(watch, view, region.core))?;
                let what =
                    describe(watch, region, changed.unwrap_or(start), changed.is_some(), view);
                let verb = if access.is_write { "written" } else { "read" };
                let by = describe_accessor(access.by, view);
                let text = format!("Watchpoint {}{note}: {what}\n  {verb} by {by}", region.id);
                let watched =
                    Watched { address: watch.address, trigger: watch.trigger, by: access.by };
                Some(Hit { id: region.id, text, watched: Some(watched) })
            });
            if access.is_write {
                region.bytes[part].copy_from_slice(&new);
            }
            if let Some(hit) = hit {
                let core = match access.by {
                    // An access to external memory takes effect before the core goes on.
                    Accessor::Core { core, .. }
                        if view.target.image(view.owner(region.address)).is_none() =>
                    {
                        core
                    }
                    _ => region.core,
                };
                let (_, stop) =
                    found.get_or_insert_with(|| (after, Stop::new(Reason::Hit, Some(core))));
                if stop.hits.iter().all(|earlier| earlier.id != hit.id) {
                    stop.hits.push(hit);
                }
            }
        }
        found
    }
}

/// Whether the call that owns a watched local variable is in progress.
fn is_live(watch: &Watch, view: View, core: u32) -> bool {
    watch.call.as_ref().is_none_or(|(function, address)| {
        let mut frames = view.stack(core, ALL_FRAMES).into_iter();
        frames.any(|frame| frame.function == *function && frame.physical.cfa == Some(*address))
    })
}

/// The element or member at `offset` of a watched value, with its old value if it has changed.
fn describe(
    watch: &Watch,
    region: &Region,
    offset: usize,
    has_changed: bool,
    view: View,
) -> String {
    let whole =
        Value { ty: watch.ty.clone(), core: region.core, place: Place::Memory(region.address) };
    let (path, new) = whole.part_at(offset as u32, view);
    let is_plain = watch.name.chars().all(|it| it.is_alphanumeric() || "_.[]->".contains(it));
    let name =
        if is_plain || path.is_empty() { watch.name.clone() } else { format!("({})", watch.name) };
    let owner = match view.owner(watch.address) == 0 && view.target.used_cores().len() > 1 {
        true => format!(" on {}", view.core_name(region.core)),
        false => String::new(),
    };
    let show = |value: &Value| value.show(view, Style::FULL);
    let old = match new.place {
        Place::Memory(address) if has_changed => {
            let bytes = region.bytes.get((address - region.address) as usize..).unwrap_or_default();
            format!(
                " (was {})",
                show(&Value { place: Place::Bytes(bytes.to_vec()), ..new.clone() })
            )
        }
        _ => String::new(),
    };
    format!("{name}{path} = {}{old}{owner}", show(&new))
}

fn describe_accessor(by: Accessor, view: View) -> String {
    match by {
        Accessor::Core { core, pc, cycle } => {
            let place = listing::place_of(view, core, pc);
            format!("{} at cycle {cycle}, in {place}", view.core_name(core))
        }
        Accessor::Dma { core, channel, source } => {
            let name = view.name_of(core, source, 1).map(|name| format!(" <{name}>"));
            let (owner, name) = (view.core_name(core), name.unwrap_or_default());
            format!("DMA channel {channel} of {owner}, copying from {source:#010x}{name}")
        }
        Accessor::System(core) => format!("a system call of {}", view.core_name(core)),
        Accessor::Host => "the host".to_owned(),
        Accessor::Loader => "the loader".to_owned(),
    }
}
