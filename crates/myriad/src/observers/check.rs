//! The checker's state, and its reports.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use corefield_fabric::{Finding, RunOptions};
use corefield_observe::{
    Access, AccessKind, Frame, Numbering, Observer,
    check::*,
    polling::{Polls, RecentReads},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Signal, SyncObject, Taint,
    accesses::{Issued, Run},
    taint::{ORIGINS, WIDTH},
};
use crate::{compiled::Functions, config::Config, fault::Line, memory::Memory};

/// Conflicts at CMX's ports earn advice from this many cycles, and this fraction of all the work.
const LEAST_CONFLICT: (u64, u64) = (500, 20);

#[derive(Default)]
pub(crate) struct Checker {
    pub(super) tile_shift: u32,
    pub(super) mailbox_depth: usize,
    pub(super) detector: Detector,
    pub(super) cores: Vec<Core>,
    /// The name of each actor. The cores' own actors come first, and then those of transfers.
    pub(super) names: Vec<String>,
    /// The line of each location.
    pub(super) lines: Numbering<Line>,
    /// The lines that poll, and the races, which stand unless their read is one of those.
    pub(super) polls: Polls<Location>,
    /// The end and the name of each buffer, by its address.
    buffers: BTreeMap<usize, (usize, String)>,
    /// For compiled code: the function of each line, and the address at which it sees CMX begin.
    pub functions: Option<Functions>,
    pub origin: u32,
    /// What the running task has touched in its present stretch, and in how many parts.
    pub(super) filter: Memory,
    pub(super) log: Vec<Run>,
    pub(super) logged: u32,
    /// Its last store, with the address and length.
    pub(super) last_store: Option<(Issued, u32, u32)>,
    /// The releases that nobody has acquired, oldest first.
    pub(super) releases: FxHashMap<SyncObject, VecDeque<VectorClock>>,
    /// By ticket: the transfer's actor.
    pub(super) transfers: FxHashMap<usize, Actor>,
    origins: Origins<Location, ORIGINS>,
    findings: Findings,
    uses_seen: FxHashSet<(Line, u8)>,
    races_seen: FxHashSet<[(Actor, Location); 2]>,
    /// The cycles lost at CMX's ports, the first core to lose any, and the tile.
    contention: BTreeMap<Location, (u64, Side, usize)>,
}

#[derive(Default)]
pub(super) struct Core {
    pub actor: Actor,
    /// The actors of the transfers that it has not waited for, oldest first, and of the others.
    pub busy_transfers: VecDeque<Actor>,
    pub idle_transfers: Vec<Actor>,
    pub reads_before_pause: RecentReads<(Location, u32)>,
    /// The location and address of its last access to each tile of CMX.
    pub last_in_tile: Vec<Option<(Location, u32)>>,
}

impl Observer<Line> for Checker {
    /// The host acts only between runs, so it cannot race.
    fn access(&mut self, &Access { kind, location, cycle, address, len, .. }: &Access<Line>) {
        if kind != AccessKind::Read {
            return self.detector.shadow.fill(address, len, WRITTEN);
        }
        let Some((offset, _)) = self.detector.shadow.unwritten(address, len).next() else { return };
        let at = self.at(Issued { core: 0, cycle, line: location });
        let (_, tag) = self.unwritten(at, "leaves", address + offset, 1)[0];
        let user = Side { actor: "the host".to_owned(), ..self.side(at, "", None) };
        self.report_use(location, tag, Use::Output, user);
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Release(core, object) => self.release(core, object),
            Signal::Acquire(core, object) => self.acquire(core, object),
            _ => {}
        }
    }
}

impl Checker {
    pub fn new(config: &Config, options: &RunOptions) -> Result<Option<Self>, SuppressError> {
        let findings = Findings::with_options(options)?;
        Ok(options.check.then(|| {
            let (tile_shift, mailbox_depth) = (config.cmx.tile_shift, config.mailbox_depth);
            let mut checker = Self { findings, tile_shift, mailbox_depth, ..Self::default() };
            checker.filter.grow(config.cmx.bytes() + WIDTH);
            checker.restart(config);
            checker
        }))
    }

    /// Forgets every access, as the chip's clock returns to zero. The findings stay.
    pub fn restart(&mut self, config: &Config) {
        (self.detector, self.races_seen, self.contention) = Default::default();
        self.names = config.cores().map(|id| id.to_string()).collect();
        let core = |_| {
            let (actor, last_in_tile) = (self.detector.actor(), vec![None; config.cmx.tiles()]);
            Core { actor, last_in_tile, ..Core::default() }
        };
        self.cores = config.cores().map(core).collect();
    }

    #[inline(never)]
    pub(super) fn location(&mut self, line: Line) -> Location {
        Location(self.lines.insert_full(line).0 as u64)
    }

    pub(super) fn at(&mut self, Issued { core, cycle, line }: Issued) -> At {
        At { actor: self.cores[core].actor, cycle, location: self.location(line) }
    }

    /// The loads of this line wait for a flag.
    pub fn declare_poll(&mut self, line: Line) {
        let location = self.location(line);
        self.polls.declare(location);
    }

    /// A new buffer, and whether its zeros count as written.
    pub fn allocate(&mut self, addresses: Range<usize>, line: Line, is_written: bool) {
        self.reserve(addresses.end);
        self.renew(addresses.clone(), is_written);
        self.name(addresses, name_by_line("buffer", line));
    }

    /// Makes room to follow the first `bytes` of memory.
    pub fn reserve(&mut self, bytes: usize) {
        self.filter.grow(bytes + WIDTH);
    }

    /// Some memory has new contents, which count as written or not.
    pub fn renew(&mut self, addresses: Range<usize>, is_written: bool) {
        self.forget_cleanness(addresses.clone());
        let tag = if is_written { WRITTEN } else { FRESH };
        self.detector.shadow.fill(addresses.start as u32, addresses.len() as u32, tag);
    }

    /// Gives some memory a name, in place of the names that begin in it.
    pub fn name(&mut self, addresses: Range<usize>, name: String) {
        self.buffers.extract_if(addresses.clone(), |_, _| true).for_each(drop);
        self.buffers.insert(addresses.start, (addresses.end, name));
    }

    fn variable(&self, address: usize) -> Option<String> {
        let (&start, (end, name)) = self.buffers.range(..=address).next_back()?;
        let offset =
            if address > start { format!("+{:#x}", address - start) } else { String::new() };
        (address < *end).then(|| format!("{name}{offset}"))
    }

    pub(super) fn side(&self, at: At, action: &str, address: Option<u32>) -> Side {
        let line = self.lines[at.location.0 as usize];
        let function = self.functions.as_ref().and_then(|all| all.get(&line).cloned());
        Side {
            cycle: Some(at.cycle),
            address: address.map(|address| address + self.origin),
            variable: address.and_then(|address| self.variable(address as usize)),
            backtrace: vec![Frame { function, ..line.into() }],
            ..Side::new(&self.names[at.actor.index()], action)
        }
    }

    /// The offset and the origin of each unwritten byte that `at` reads. Those that come straight
    /// from a new buffer get this read as their origin.
    pub(super) fn unwritten(
        &mut self,
        at: At,
        verb: &str,
        address: u32,
        len: u32,
    ) -> Vec<(u32, u8)> {
        let mut bytes: Vec<_> = self.detector.shadow.unwritten(address, len).collect();
        if let Some(&(first, _)) = bytes.iter().find(|&&(_, tag)| tag == FRESH) {
            let origin = self.origins.tag(&at.location).unwrap_or_else(|| {
                self.origins.add(at.location, vec![self.side(at, verb, Some(address + first))])
            });
            bytes.iter_mut().filter(|(_, tag)| *tag == FRESH).for_each(|(_, tag)| *tag = origin);
        }
        bytes
    }

    /// The first `bytes` of a register decide something, or go to the kernel's own code.
    pub fn reveal(&mut self, issued: Issued, taint: Taint, bytes: usize, purpose: Use) {
        if let Some(tag) = taint.origin(Taint::lane(0, bytes)) {
            let at = self.at(issued);
            self.report_use(issued.line, tag, purpose, self.side(at, "", None));
        }
    }

    pub(super) fn report_use(&mut self, line: Line, tag: u8, purpose: Use, user: Side) {
        if self.uses_seen.insert((line, tag)) {
            let origins = self.origins.describe(tag).unwrap_or_default().to_vec();
            let report = Report::uninitialised(purpose, user, origins);
            if self.functions.is_some() {
                return self.findings.add(report);
            }
            let mut report = report.note(
                "a buffer from `alloc` reads as zero here, but on the chip it holds old data",
            );
            if purpose == Use::Branch {
                report = report.note("what Rust code is given may decide a branch or an address");
            }
            self.findings.add(report);
        }
    }

    /// Gives the detector one access, by any actor.
    pub(super) fn check_races(&mut self, at: At, writes: bool, address: u32, len: u32) {
        if writes {
            self.detector.write(at, address, len, &mut |_, _| false);
        } else {
            self.detector.read(at, address, len, &mut |at, _| self.polls.contains(&at.location));
        }
        if self.detector.has_conflicts() {
            self.report_races();
        }
    }

    #[cold]
    fn report_races(&mut self) {
        for conflict in self.detector.take_conflicts() {
            if !self.races_seen.insert(conflict.key().1) {
                continue;
            }
            let [first, second] =
                conflict.sides(|at, verb| self.side(at, verb, Some(conflict.address)));
            let help = match conflict
                .accesses
                .iter()
                .any(|(at, _)| at.actor.index() >= self.cores.len())
            {
                true if self.functions.is_some() => {
                    "wait for the transfer before anything else touches its buffers"
                }
                true => "wait for the transfer's ticket before anything else touches its buffers",
                false if self.functions.is_some() => {
                    "order the two with a mutex or by waiting for the SHAVE; make a flag `volatile`"
                }
                false => {
                    "order the two with a mutex, a mailbox or `join`; wait for a flag with `until`"
                }
            };
            let read = conflict.read().map(|read| read.location);
            self.polls.hold(read, Report::race(first, second).help(help));
        }
    }

    /// `core` has lost `cycles` at the port of a tile of CMX.
    pub fn note_conflict(&mut self, core: usize, tile: usize, cycles: u64, now: u64) {
        let Some((location, address)) = self.cores[core].last_in_tile[tile] else { return };
        if !self.contention.contains_key(&location) {
            let at = At { actor: self.cores[core].actor, cycle: now, location };
            self.contention.insert(location, (0, self.side(at, "waits for", Some(address)), tile));
        }
        self.contention.entry(location).and_modify(|(lost, ..)| *lost += cycles);
    }

    /// The findings so far, for cores that have worked for `busy` cycles in all.
    pub fn findings(&self, config: &Config, busy: u64) -> Vec<Finding> {
        let (cmx, least) = (config.cmx, LEAST_CONFLICT.0.max(busy / LEAST_CONFLICT.1));
        let costly = self.contention.values().filter(|&&(lost, ..)| lost >= least);
        let advice = costly.map(|(lost, side, tile)| {
            let (slice, kib) =
                ((tile << cmx.tile_shift) / cmx.slice_bytes, 1 << cmx.tile_shift >> 10);
            let headline =
                format!("cores lose {lost} cycles at the port of a tile of CMX slice {slice}");
            let rate = cmx.tile_bytes_per_cycle;
            Report::new(Kind::BankConflict, headline)
                .side(side.clone())
                .note(format!(
                    "each tile of {kib} KiB serves {rate} bytes a cycle to all its users"
                ))
                .help("copy shared data to each SHAVE's slice, and put operands in different tiles")
                .detail("cycles_lost", *lost)
        });
        self.findings.finish(self.polls.unexcused().chain(advice))
    }
}
