//! The checker's state, and its reports.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use corefield_fabric::{Finding, RunOptions};
use corefield_observe::check::{
    Actor, At, Detector, Findings, Kind, Report, Side, Site, SuppressError, Touch, Use,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Marks,
    accesses::{Access, Moment},
    marks::{FRESH, ORIGINS, Shadow, WIDTH, origin_of},
    order::Signals,
};
use crate::{
    config::{Config, CoreId},
    fault::Line,
};

/// Conflicts at CMX's ports earn advice from this many cycles, and this fraction of all the work.
const LEAST_CONFLICT: (u64, u64) = (500, 20);

pub(crate) struct Checker {
    pub(super) detector: Detector,
    pub(super) shadow: Shadow,
    pub(super) signals: Signals,
    pub(super) cores: Vec<Core>,
    /// By actor.
    pub(super) names: Vec<String>,
    /// By site: its line, and whether that polls.
    lines: Vec<Line>,
    pub(super) polls: Vec<bool>,
    sites: FxHashMap<Line, Site>,
    /// The end of each buffer and the line that allocated it, by its address.
    buffers: BTreeMap<usize, (usize, Line)>,
    pub(super) tile_shift: u32,
    /// What the running task has touched since its last step, and in how many parts.
    pub(super) log: Vec<Access>,
    pub(super) logged: u32,
    pub(super) last_store: Option<(Moment, usize, usize)>,
    /// Scratch: the shadow of one descriptor.
    pub(super) in_flight: Vec<u8>,
    /// The first reads of bytes that nobody wrote, each with the buffer's allocation.
    origins: Vec<(Site, Vec<Side>)>,
    findings: Findings,
    uses_seen: FxHashSet<(Line, usize)>,
    /// Each with the site of its read, which may yet turn out to poll.
    races: Vec<(Option<Site>, Report)>,
    races_seen: FxHashSet<[(Actor, Site); 2]>,
    /// By site: the cycles lost at CMX's ports, the first core to lose any, and the tile.
    crowded: BTreeMap<Site, (u64, Side, usize)>,
}

pub(super) struct Core {
    pub id: CoreId,
    pub actor: Actor,
    /// The actors of the transfers that it has not waited for, oldest first, and of the others.
    pub busy_transfers: VecDeque<Actor>,
    pub idle_transfers: Vec<Actor>,
    pub transfer_actors: usize,
    /// The sites and addresses of its last reads, if it then paused.
    pub read_before_pause: Vec<(u32, u32)>,
    /// Its last access to each tile of CMX.
    pub line_in_tile: Vec<Option<(Site, usize)>>,
}

impl Checker {
    pub fn new(config: &Config, options: &RunOptions) -> Result<Option<Self>, SuppressError> {
        let findings = Findings::with_options(options)?;
        Ok(options.check.then(|| {
            let mut checker = Self {
                detector: Detector::default(),
                shadow: Shadow::default(),
                signals: Signals::default(),
                cores: Vec::new(),
                names: Vec::new(),
                lines: Vec::new(),
                polls: Vec::new(),
                sites: FxHashMap::default(),
                buffers: BTreeMap::new(),
                tile_shift: config.cmx.tile_shift,
                log: Vec::new(),
                logged: 0,
                last_store: None,
                in_flight: Vec::new(),
                origins: Vec::new(),
                findings,
                uses_seen: FxHashSet::default(),
                races: Vec::new(),
                races_seen: FxHashSet::default(),
                crowded: BTreeMap::new(),
            };
            checker.shadow.0.grow(config.cmx.bytes() + WIDTH);
            checker.restart(config);
            checker
        }))
    }

    /// Forgets every access, as the chip's clock returns to zero. The findings stay.
    pub fn restart(&mut self, config: &Config) {
        (self.detector, self.races_seen) = Default::default();
        self.crowded.clear();
        self.names = config.cores().map(|id| id.to_string()).collect();
        let core = |id| Core {
            id,
            actor: self.detector.actor(),
            busy_transfers: VecDeque::new(),
            idle_transfers: Vec::new(),
            transfer_actors: 0,
            read_before_pause: Vec::new(),
            line_in_tile: vec![None; config.cmx.tiles()],
        };
        self.cores = config.cores().map(core).collect();
    }

    #[inline]
    pub(super) fn site(&mut self, line: Line) -> Site {
        *self.sites.entry(line).or_insert_with(|| {
            self.lines.push(line);
            self.polls.push(false);
            Site(self.lines.len() as u64 - 1)
        })
    }

    pub(super) fn at(&mut self, Moment { core, cycle, line }: Moment) -> At {
        At { actor: self.cores[core].actor, cycle, site: self.site(line) }
    }

    /// The loads of this line wait for a flag.
    pub fn note_poll(&mut self, line: Line) {
        let site = self.site(line);
        self.polls[site.0 as usize] = true;
    }

    /// A new buffer. Unless it `is_written`, its bytes are nobody's.
    pub fn allocate(&mut self, addresses: Range<usize>, line: Line, is_written: bool) {
        self.shadow.0.grow(addresses.end + WIDTH);
        self.shadow.0.fill(addresses.clone(), if is_written { 0 } else { FRESH });
        self.buffers.extract_if(addresses.clone(), |_, _| true).for_each(drop);
        self.buffers.insert(addresses.start, (addresses.end, line));
    }

    pub fn host_writes(&mut self, addresses: Range<usize>) {
        self.shadow.0.fill(addresses, 0);
    }

    pub fn host_reads(&mut self, addresses: Range<usize>, line: Line, cycle: u64) {
        let mut codes = vec![0; addresses.len()];
        self.shadow.0.read(addresses.start, &mut codes);
        let Some(first) = codes.iter().position(|&code| code != 0) else { return };
        let mut user = Side::new("the host", "");
        (user.cycle, user.backtrace) = (Some(cycle), vec![line.into()]);
        let origin = match codes[first] {
            FRESH => {
                let at = self.at(Moment { core: 0, cycle, line });
                self.new_origin(at, "leaves", addresses.start + first)
            }
            code => origin_of(code),
        };
        self.report_use(line, origin, Use::Output, user);
    }

    fn buffer(&self, address: usize) -> Option<(usize, Line)> {
        let (&start, &(end, line)) = self.buffers.range(..=address).next_back()?;
        (address < end).then_some((address - start, line))
    }

    pub(super) fn side(&self, at: At, action: &str, address: Option<usize>) -> Side {
        let mut side = Side::new(&self.names[at.actor.index()], action);
        (side.cycle, side.address) = (Some(at.cycle), address.map(|address| address as u32));
        side.backtrace = vec![self.lines[at.site.0 as usize].into()];
        // Buffers have no names, so each is called after the line that allocated it.
        side.variable = address.and_then(|address| self.buffer(address)).map(|(offset, line)| {
            let file = line.file().rsplit('/').next().unwrap_or_default();
            let offset = if offset > 0 { format!("+{offset:#x}") } else { String::new() };
            format!("buffer@{file}:{}{offset}", line.line())
        });
        side
    }

    /// The number of the origin at which `at` meets a byte of a new buffer.
    pub(super) fn new_origin(&mut self, at: At, action: &str, address: usize) -> usize {
        let known = self.origins.iter().position(|&(site, _)| site == at.site);
        if known.is_none() && self.origins.len() + 1 < ORIGINS {
            self.origins.push((at.site, vec![self.side(at, action, Some(address))]));
            return self.origins.len() - 1;
        }
        known.unwrap_or(ORIGINS - 1)
    }

    /// A core hands the first `bytes` of a register to the kernel's own code.
    pub fn reveal(&mut self, moment: Moment, marks: Marks, bytes: usize) {
        if let Some(origin) = marks.origin(Marks::lane(0, bytes)) {
            let at = self.at(moment);
            let user = self.side(at, "", None);
            self.report_use(moment.line, origin, Use::Branch, user);
        }
    }

    pub(super) fn report_use(&mut self, line: Line, origin: usize, purpose: Use, user: Side) {
        if self.uses_seen.insert((line, origin)) {
            let origins =
                self.origins.get(origin).map_or_else(Vec::new, |(_, sides)| sides.clone());
            let mut report = Report::uninitialised(purpose, user, origins).note(
                "a buffer from `alloc` reads as zero here, but on the chip it holds old data",
            );
            if purpose == Use::Branch {
                report = report.note("what Rust code is given may decide a branch or an address");
            }
            self.findings.add(report);
        }
    }

    #[cold]
    pub(super) fn note_races(&mut self) {
        for conflict in self.detector.take_conflicts() {
            if !self.races_seen.insert(conflict.key().1) {
                continue;
            }
            let touches = [conflict.first, conflict.second];
            let [first, second] = touches.map(|Touch { at, writes, .. }| {
                let action = if writes { "writes" } else { "reads" };
                self.side(at, action, Some(conflict.address as usize))
            });
            let help = match touches.iter().any(|touch| touch.at.actor.index() >= self.cores.len())
            {
                true => "wait for the transfer's ticket before anything else touches its buffers",
                false => {
                    "order the two with a mutex, a mailbox or `join`; wait for a flag with `until`"
                }
            };
            let read = touches.iter().find(|touch| !touch.writes).map(|touch| touch.at.site);
            self.races.push((read, Report::race(first, second).help(help)));
        }
    }

    /// `core` has lost `cycles` at the port of a tile of CMX.
    pub fn note_conflict(&mut self, core: usize, tile: usize, cycles: u64, now: u64) {
        let Some((site, address)) = self.cores[core].line_in_tile[tile] else { return };
        if !self.crowded.contains_key(&site) {
            let at = At { actor: self.cores[core].actor, cycle: now, site };
            self.crowded.insert(site, (0, self.side(at, "waits for", Some(address)), tile));
        }
        self.crowded.entry(site).and_modify(|(lost, ..)| *lost += cycles);
    }

    /// The findings so far, for cores that have worked for `busy` cycles in all.
    pub fn findings(&self, config: &Config, busy: u64) -> Vec<Finding> {
        let is_race =
            |(read, _): &&(Option<Site>, _)| read.is_none_or(|site| !self.polls[site.0 as usize]);
        let races = self.races.iter().filter(is_race).map(|(_, report)| report.clone());
        let least = LEAST_CONFLICT.0.max(busy / LEAST_CONFLICT.1);
        let costly = self.crowded.values().filter(|&&(lost, ..)| lost >= least);
        let advice = costly.map(|(lost, side, tile)| {
            let (slice, kib) =
                ((tile << self.tile_shift) / config.cmx.slice_bytes, 1 << self.tile_shift >> 10);
            let headline =
                format!("cores lose {lost} cycles at the port of a tile of CMX slice {slice}");
            let rate = config.cmx.tile_bytes_per_cycle;
            Report::new(Kind::BankConflict, headline)
                .side(side.clone())
                .note(format!(
                    "each tile of {kib} KiB serves {rate} bytes a cycle to all its users"
                ))
                .help("copy shared data to each SHAVE's slice, and put operands in different tiles")
                .detail("cycles_lost", *lost)
        });
        self.findings.finish(races.chain(advice))
    }
}
