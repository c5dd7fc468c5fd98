// The zoomable timeline. Tall lanes stack their kinds of cycle; thin lanes blend their colours.

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const CORES_A_PAGE = 32;
const TALLEST_PLOT = 560;
/** The milliseconds for which a click waits to see whether it is half of a double click. */
const CLICK_DELAY = 250;

/** A row's running sum, so that its mean over any stretch costs two look-ups. */
function runningSum(row) {
  const sums = new Float32Array(row.length + 1);
  for (let at = 0; at < row.length; at++) sums[at + 1] = sums[at] + Math.max(DIGITS.indexOf(row[at]), 0) / 63;
  return sums;
}

function meanOf(sums, first, last) {
  const end = sums.length - 1;
  return (sums[Math.min(last, end)] - sums[Math.min(first, end)]) / (last - first);
}

function coreLane(core) {
  return { name: core.name, core, rows: core.timeline.map(runningSum), kinds: KINDS.slice(0, 3) };
}

function engineLane(engine, cores) {
  const core = cores[engine.core];
  const name = core ? `${core.name}, ${engine.name}` : engine.name;
  return { name, core, rows: [runningSum(engine.timeline)], kinds: ["dma"], isMinor: Boolean(core) };
}

/** The sets of lanes that the reader can choose from, each a name and a function that makes it. */
function laneSets({ active, profile: { cores, engines } }) {
  const lane = (engine) => engineLane(engine, cores);
  const detailed = (some) => () => [
    ...some.flatMap((core) => [coreLane(core), ...core.engines.map(lane)]),
    ...engines.filter((engine) => engine.core === null).map(lane),
  ];
  if (active.length <= CORES_A_PAGE) return [["All", detailed(active)]];
  const sets = [[`All ${active.length} cores`, () => active.map(coreLane)]];
  if (engines.length) sets.push(["All DMA", () => engines.map((engine) => ({ ...lane(engine), isMinor: false }))]);
  for (let first = 0; first < active.length; first += CORES_A_PAGE) {
    const some = active.slice(first, first + CORES_A_PAGE);
    sets.push([`${some[0].name} to ${some.at(-1).name}`, detailed(some)]);
  }
  return sets;
}

/** Gives each lane its top and height, and returns the height of all. */
function placeLanes(lanes) {
  const major = lanes.filter((lane) => !lane.isMinor).length;
  const height = major > 2 * CORES_A_PAGE ? Math.min(4, TALLEST_PLOT / major) : clamp(Math.floor(300 / major), 9, 44);
  let top = 0;
  for (const lane of lanes) {
    Object.assign(lane, { top, height: lane.isMinor ? 4 : major > CORES_A_PAGE ? height : Math.max(height, 15) });
    top += lane.height;
  }
  return Math.ceil(top);
}

/** A variable of the style sheet, as red, green and blue. */
function rgbOf(name, within) {
  const probe = within.appendChild(el("span", { style: { color: `var(--${name})` } }));
  const channels = getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).map(Number);
  probe.remove();
  return channels;
}

/** For blending: a little DMA still shows, and of compute and stalls, which would mix to grey, the larger takes both. */
function sharpen(shares) {
  const [compute, stall] = shares;
  if (shares.length === 1) shares[0] = Math.sqrt(compute);
  else [shares[0], shares[1]] = compute >= stall ? [compute + stall, 0] : [0, compute + stall];
}

function paintLanes(canvas, lanes, height, [from, to], step) {
  const ratio = Math.ceil(window.devicePixelRatio);
  const width = (canvas.width = Math.round(canvas.clientWidth * ratio));
  canvas.height = height * ratio;
  if (!width || !height) return;
  const colours = Object.fromEntries([...KINDS, "dma", "cold"].map((name) => [name, rgbOf(name, canvas.parentNode)]));
  // Each pixel sums up the lanes that fall on it: red, green, blue and their number.
  const sums = new Float32Array(4 * width * canvas.height);
  const stepAt = (x) => (from + ((to - from) * x) / width) / step;
  for (const lane of lanes) {
    const top = Math.floor(lane.top * ratio);
    const tall = Math.max(1, Math.floor((lane.top + lane.height) * ratio) - top - (lane.height >= 4 ? ratio : 0));
    const inks = lane.kinds.map((kind) => colours[kind]);
    const isStacked = lane.height >= 9;
    for (let x = 0; x < width; x++) {
      const first = Math.floor(stepAt(x));
      const shares = lane.rows.map((row) => meanOf(row, first, Math.max(first + 1, Math.floor(stepAt(x + 1)))));
      if (!isStacked) sharpen(shares);
      for (let y = 0; y < tall; y++) {
        const pixel = 4 * ((top + tall - 1 - y) * width + x);
        let [below, left] = [0, 1];
        for (let kind = 0; kind <= inks.length; kind++) {
          const share = shares[kind];
          const cover = kind === inks.length ? left
            : isStacked ? clamp((below + share) * tall - y, 0, 1) - clamp(below * tall - y, 0, 1) : Math.min(share, left);
          const ink = inks[kind] ?? colours.cold;
          for (let channel = 0; channel < 3; channel++) sums[pixel + channel] += cover * ink[channel];
          below += share;
          left -= cover;
        }
        sums[pixel + 3]++;
      }
    }
  }
  const image = new ImageData(width, canvas.height);
  for (let at = 0; at < sums.length; at++) image.data[at] = at % 4 === 3 ? 255 * sums[at] : sums[at] / sums[at | 3];
  canvas.getContext("2d").putImageData(image, 0, 0);
}

class Timeline {
  constructor(run) {
    this.run = run;
    this.total = run.profile.total;
    this.step = run.profile.timeline.step;
    this.view = [0, this.total];
    this.canvas = el("canvas", { role: "img", "aria-label": "Compute, stalls, waiting and DMA over time" });
    [this.names, this.ruler, this.phases, this.brush, this.pointer] =
      ["names", "ruler", "phases", "brush", "pointer"].map((name) => el(`div.${name}`));
    this.readout = el("p.note.readout", { "aria-live": "polite" });
    const pan = (by) => () => this.show(this.view[0] + by * this.span, this.span);
    const choose = (by) => () => run.choose("core", run.active[run.active.indexOf(run.core) + by]);
    const [closer, further] = [() => this.zoom(0.5), () => this.zoom(2)];
    this.area = el("div.area.rows", {
      tabindex: 0,
      role: "application",
      "aria-label": "The timeline. Plus and minus zoom, left and right pan, up and down choose a core, and 0 shows all.",
      keydown: keys({
        "+": closer, "=": closer, "-": further, 0: () => this.show(0, this.total),
        ArrowLeft: pan(-0.25), ArrowRight: pan(0.25), ArrowUp: choose(-1), ArrowDown: choose(1),
      }),
      wheel: (event) => this.wheel(event),
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.hover(event),
      pointerup: (event) => this.release(event),
      pointercancel: () => this.release(null),
      pointerleave: () => this.describe(),
      click: (event) => this.click(event),
      dblclick: () => this.doubleClick(),
    }, this.canvas, this.pointer, this.brush);
    this.names.classList.add("rows");
    this.pinned = {
      names: el("div.names.pinned"),
      canvas: el("canvas.pinned", { role: "img", "aria-label": "The chosen core over time" }),
    };
    this.node = el("div.timeline", {},
      el("div"), el("div", {}, this.ruler, this.phases), this.names, this.area, this.pinned.names, this.pinned.canvas);
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.area);
    document.addEventListener("theme", () => this.draw());
    run.addEventListener("core", () => {
      this.label();
      this.drawPinned();
    });
  }

  get span() {
    return this.view[1] - this.view[0];
  }

  setLanes(lanes) {
    this.lanes = lanes;
    this.height = placeLanes(lanes);
    this.canvas.style.height = `${this.height}px`;
    this.label();
    this.draw();
  }

  /** Names the chosen core's lane and points at it, and names as many others as there is room for. */
  label() {
    const lanes = this.lanes.filter((lane) => !lane.isMinor);
    const chosen = lanes.find((lane) => lane.core === this.run.core);
    const middle = (lane) => lane.top + (lane === chosen ? lane.height : Math.max(lane.height, 10)) / 2;
    let free = 0;
    replace(this.names, lanes.map((lane) => {
      const isCrowded = lane.top < free || lane.top + 9 > this.height || (chosen && Math.abs(middle(lane) - middle(chosen)) < 13);
      if (isCrowded && lane !== chosen) return null;
      free = lane.top + (lane.height < 9 ? 30 : 13);
      return el(lane === chosen ? "strong" : "span", { style: { top: `${middle(lane)}px` }, title: lane.name }, lane.name);
    }));
    this.pointer.hidden = !chosen || this.run.active.length === 1;
    if (chosen) this.pointer.style.top = `${middle(chosen)}px`;
  }

  /** Where the chosen core's own lane may be thin or absent, it has a tall one above the others. */
  drawPinned() {
    const { active, core, profile: { cores } } = this.run;
    const { names, canvas } = this.pinned;
    names.hidden = canvas.hidden = active.length <= CORES_A_PAGE && active.includes(core);
    if (canvas.hidden || !canvas.isConnected) return;
    const lanes = [coreLane(core), ...core.engines.map((engine) => engineLane(engine, cores))];
    placeLanes(lanes);
    // There is room for two engines whether or not it used them, so that the other lanes stay put.
    const height = lanes[0].height + 4 * Math.max(2, core.engines.length);
    canvas.style.height = `${height}px`;
    replace(names, el("strong", { style: { top: `${lanes[0].height / 2}px` } }, core.name));
    paintLanes(canvas, lanes, height, this.view, this.step);
  }

  show(from, span) {
    span = clamp(span, Math.min(8 * this.step, this.total), this.total);
    from = clamp(from, 0, this.total - span);
    this.view = [from, from + span];
    this.draw();
  }

  zoom(factor, about = 0.5) {
    this.show(this.view[0] + about * this.span * (1 - factor), this.span * factor);
  }

  draw() {
    const [from, to] = this.view;
    const across = (cycle) => (100 * (clamp(cycle, from, to) - from)) / this.span;
    const ticks = roundTicks(from, to, Math.max(2, this.area.clientWidth / 120)).filter((at) => across(at) < 93);
    replace(this.ruler, ticks.map((at) => el("span", { style: { left: `${across(at)}%` } }, whole(at))));
    const phases = this.run.profile.timeline.phases.filter(({ start, end }) => end > from && start < to);
    this.phases.hidden = !this.run.profile.timeline.phases.length;
    replace(this.phases, phases.map(({ name, start, end }) => el("span", {
      title: `${name}: ${whole(end - start)} cycles`,
      click: () => this.show(start, end - start),
      style: { left: `${across(start)}%`, width: `${across(end) - across(start)}%` },
    }, name)));
    this.describe();
    if (this.canvas.isConnected) paintLanes(this.canvas, this.lanes, this.height, this.view, this.step);
    this.drawPinned();
  }

  describe() {
    this.readout.textContent = `Cycles ${whole(this.view[0])} to ${whole(this.view[1])}, in steps of ${whole(this.step)}. ` +
      "To zoom, drag, turn the wheel with Ctrl held, or use + − ← → and 0." +
      (this.lanes.some((lane) => lane.height < 9 && lane.rows.length > 1)
        ? " Rows this thin show compute and stalls in the colour of the larger; choose fewer to see both." : "");
  }

  /** How far across the pointer is, from 0 to 1, and the lane under it. */
  locate(event) {
    const box = this.canvas.getBoundingClientRect();
    const lane = this.lanes.findLast((lane) => lane.top <= event.clientY - box.top);
    return [clamp((event.clientX - box.left) / box.width, 0, 1), lane];
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoom(event.deltaY > 0 ? 1.25 : 0.8, this.locate(event)[0]);
  }

  press(event) {
    if (event.button !== 0) return;
    [this.anchor] = this.locate(event);
    this.area.setPointerCapture(event.pointerId);
  }

  hover(event) {
    const [part, lane] = this.locate(event);
    if (this.anchor !== undefined) {
      this.brush.style.left = `${100 * Math.min(part, this.anchor)}%`;
      this.brush.style.width = `${100 * Math.abs(part - this.anchor)}%`;
    }
    if (!lane) return;
    const cycle = this.view[0] + part * this.span;
    const step = Math.floor(cycle / this.step);
    const shares = lane.rows.map((row, at) => `${lane.kinds[at]} ${Math.round(100 * meanOf(row, step, step + 1))} %`);
    this.readout.textContent = `${lane.name}, near cycle ${whole(cycle)}: ${shares.join(", ")}`;
  }

  release(event) {
    const anchor = this.anchor;
    this.anchor = undefined;
    this.brush.style.width = 0;
    if (!event || anchor === undefined) return;
    const [part, lane] = this.locate(event);
    const width = Math.abs(part - anchor);
    this.clicked = width < 0.005 ? lane?.core : undefined;
    if (width >= 0.005) this.show(this.view[0] + Math.min(part, anchor) * this.span, width * this.span);
  }

  click(event) {
    clearTimeout(this.timer);
    if (event.detail > 1) return;
    const { run, clicked } = this;
    this.before = { core: run.core, function: run.function };
    this.timer = setTimeout(() => run.choose("core", clicked), CLICK_DELAY);
  }

  doubleClick() {
    // The first half of a slow one has chosen a core already.
    for (const [what, choice] of Object.entries(this.before ?? {})) this.run.choose(what, choice);
    this.show(0, this.total);
  }
}

function timelineCard(run) {
  if (!run.active?.length) return null;
  const [timeline, sets] = [new Timeline(run), laneSets(run)];
  const showSet = (choice) => timeline.setLanes(sets[choice][1]());
  showSet(0);
  const tools = [
    legend([...KINDS.slice(0, 3).map((kind, at) => [KIND_NAMES[at], kindColour(kind)]), ["DMA", "var(--dma)"]]),
    sets.length > 1 && menu("Rows", sets.map(([name]) => name), showSet),
    button("+", () => timeline.zoom(0.5), "Zoom in"),
    button("−", () => timeline.zoom(2), "Zoom out"),
    button("All", () => timeline.show(0, timeline.total), "Show the whole run"),
  ];
  return card("Timeline", "Timeline", tools, timeline.node, timeline.readout);
}
