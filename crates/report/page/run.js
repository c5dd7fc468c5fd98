// One run: its record, what follows from its profile, and what the reader has chosen in it.

const KINDS = ["compute", "stall", "wait", "idle"];
const KIND_NAMES = ["Compute", "Stalls", "Waiting", "Idle"];
const kindColour = (kind) => `var(--${kind})`;

/** The `rank`th shade of a kind's colour, so that causes of one kind look related. */
function shade(kind, rank) {
  const [light, hue] = [[0, 0], [0.13, 22], [-0.12, -18], [0.2, -14], [-0.05, 36], [0.07, -38], [-0.2, 12]][rank % 7];
  return `oklch(from var(--${kind}) calc(l + ${light}) c calc(h + ${hue}))`;
}

class Run extends EventTarget {
  constructor({ name, record }) {
    super();
    Object.assign(this, { name, record, profile: record.profile });
    this.succeeded = record.outcome === "ok";
    if (!this.profile) return;
    const { causes, cores, engines, total } = this.profile;
    this.unpack();
    this.active = cores.filter((core) => this.ofKind(core.cycles, "idle") < total);
    this.cycles = causes.map((_, at) => sum(this.active.map((core) => core.cycles[at])));
    this.all = sum(this.cycles);
    // Causes are shown by kind, and within it by size.
    this.order = KINDS.flatMap((kind) => {
      const own = [...causes.keys()].filter((at) => causes[at].kind === kind);
      return largestFirst(own, (at) => this.cycles[at]).map((at, rank) => {
        causes[at].colour = shade(kind, rank);
        return at;
      });
    });
    cores.forEach((core, index) => Object.assign(core, { index, engines: [] }));
    engines.forEach((engine) => cores[engine.core]?.engines.push(engine));
    this.core = largestFirst(cores, (core) => this.ofKind(core.cycles, "compute"))[0];
    this.function = this.functionOf(this.core) ?? 0;
    this.addEventListener("core", () => this.choose("function", this.functionOf(this.core)));
  }

  /** The function whose source stands for a core: the costliest that has any. */
  functionOf(core) {
    const own = core.functions.map(([at]) => at);
    return own.find((at) => this.profile.lines.some((line) => line.function === at)) ?? own[0];
  }

  /** The chip's clock in hertz, if the record tells it. */
  get clock() {
    const { cycles, seconds, offload, myriad } = this.record;
    if (this.profile) return this.profile.clock_mhz * 1e6;
    return cycles / (myriad?.seconds ?? offload?.chip_seconds ?? seconds) || undefined;
  }

  /** The time of a solve's host, where the cycles leave it out. The Myriad's host is on the chip. */
  get offChipSeconds() {
    return (!this.record.myriad && this.record.offload?.host_seconds) || 0;
  }

  /** Undoes `packed` in page.rs. */
  unpack() {
    const { links, memories, names } = this.profile;
    const regions = this.profile.regions.map(([name, kind, start, bytes]) => ({ name, kind, start, bytes }));
    this.links = links.map(([network, from, to, bytes, busy]) =>
      ({ network: names[network], from: names[from], to: names[to], bytes, busy }));
    this.memories = memories.map(([block, bytes, banks, countsAccesses, own]) =>
      ({ block, bytes, banks, countsAccesses, layout: `${bytes}:${own}`, regions: own.map((at) => regions[at]) }));
  }

  ofKind(cycles, kind) {
    return sum(cycles.filter((_, at) => this.profile.causes[at].kind === kind));
  }

  /** A list by cause, as the parts of a bar. */
  parts(cycles) {
    const { causes } = this.profile;
    return this.order.map((at) => [causes[at].name, cycles[at], causes[at].colour]);
  }

  /** Calls `draw` now, and whenever the reader chooses another `what`: "core" or "function". */
  follow(what, draw) {
    this.addEventListener(what, draw);
    draw();
  }

  choose(what, choice) {
    if (choice === undefined || choice === this[what]) return;
    this[what] = choice;
    this.dispatchEvent(new Event(what));
  }
}
