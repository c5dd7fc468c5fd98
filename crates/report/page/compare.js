// Two runs side by side. The first is the base, and changes are the second's against it.

const PAIR_COLOURS = ["var(--neutral)", "var(--accent)"];

/** How the second figure stands to the first. Unless `isNeutral`, less is better. */
function change(a, b, isNeutral) {
  if (typeof a !== "number" || typeof b !== "number") return "";
  if (a === b) return "same";
  const text = !a ? "new" : b > 3 * a ? `${rough(b / a)} ×` : `${b > a ? "+" : "−"}${percent(Math.abs(b - a), a)}`;
  return el(isNeutral ? "span" : b < a ? "span.yes" : "span.no", {}, text);
}

/** A table of the names in either of two lists of `[name, cycles]`, the largest change first. */
function pairTable(heading, runs, lists, { inOrder = false, isNeutral = !cyclesCompare(runs) } = {}) {
  const maps = lists.map((list) =>
    new Map([...Map.groupBy(list, ([name]) => name)].map(([name, own]) => [name, sum(own.map(([, cycles]) => cycles))])));
  const names = [...new Set(maps.flatMap((map) => [...map.keys()]))];
  const rows = names.map((name) => [name, ...maps.map((map) => map.get(name) ?? 0)]).filter(([, a, b]) => a || b);
  const top = most(rows.flatMap(([, a, b]) => [a, b]));
  const sorted = inOrder ? rows : largestFirst(rows, ([, a, b]) => Math.abs(b - a));
  return table([heading, "#First", "#Second", "#Change", "~"], sorted, ([name, ...values]) => [
    el("span.name", { title: name }, name), ...values.map(whole), change(...values, isNeutral),
    el("div.bars", {}, values.map((value, at) => bar([[runs[at].name, value, PAIR_COLOURS[at]]], top))),
  ], inOrder ? 40 : 14);
}

/** Whether fewer cycles mean a better run: both did the whole work, at one clock, with no time left out. */
function cyclesCompare(runs) {
  const [a, b] = runs.map((run) => run.clock);
  return runs.every((run) => run.succeeded && !run.offChipSeconds) && Math.abs(a - b) < 1e-9 * a;
}

function comparisonVerdict(runs) {
  const [first, second] = runs.map((run) => run.name);
  const ending = ({ name, record }) => `${name} ${record.outcome === "cut-short" ? "was cut short" : "failed"}`;
  const broken = runs.filter((run) => !run.succeeded);
  if (broken.length) return `${broken.map(ending).join(" and ")}, so the two cannot be compared in speed.`;
  const isNative = ({ record }) => record.machine === "native";
  const areNative = runs.every(isNative);
  const timeOf = ({ record: { seconds, wall } }) => (areNative ? wall.solve_seconds ?? wall.seconds : seconds);
  const untimed = runs.find((run) => timeOf(run) === undefined);
  if (untimed) {
    const why = isNative(untimed) ? "ran on this computer, and not on a simulated chip" : "holds no simulated time";
    return `${untimed.name} ${why}, so the two cannot be compared in speed.`;
  }
  const [[a, b], measure] = [runs.map(timeOf), areNative ? "host time" : "simulated time"];
  if (a === b) return `${second} and ${first} do not differ in ${measure}.`;
  if (!a || !b) return `${a ? second : first} took no ${measure}.`;
  const [ratio, word] = b < a ? [a / b, "faster"] : [b / a, "slower"];
  return `${second} is ${ratio < 1.1 ? percent(ratio - 1) : `${rough(ratio)} times`} ${word} than ${first}, in ${measure}.`;
}

const always = () => true;
const never = () => false;

/** Each has a name, a reader, a format, and a test of whether less is better for these two runs. */
const COMPARED_FIGURES = [
  ["Machine", ({ record }) => record.machine, String, never],
  ["Outcome", ({ record }) => record.outcome.replace("-", " "), String, never],
  ["Simulated time", ({ record }) => record.seconds, seconds, always],
  ["– on the chip", ({ record }) => record.offload?.chip_seconds, seconds, never],
  ["– on its host", ({ record }) => record.offload?.host_seconds, seconds, never],
  ["Clock", (run) => run.clock && Math.round(run.clock), (hertz) => metric(hertz, "Hz"), never],
  ["Cycles", ({ record }) => record.cycles, whole, cyclesCompare],
  ["Instructions", ({ record }) => record.instructions, whole, always],
  ["Data over links", (run) => run.links && sum(run.links.map((link) => link.bytes)), bytes, always],
  ["Iterations", ({ record }) => record.solve?.iterations, whole, always],
  ["Backward error", ({ record }) => record.solve?.backward_error, scientific, always],
  ["Findings", ({ record }) => record.findings.length, whole, always],
  ["Host time", ({ record }) => record.wall.seconds, seconds, never],
];

function comparisonOverview(runs) {
  const succeeded = runs.every((run) => run.succeeded);
  const rows = COMPARED_FIGURES.map(([name, read, ...rest]) => [name, runs.map(read), ...rest])
    .filter(([, values]) => values.some((value) => value !== undefined));
  const figures = table(["", "#First", "#Second", succeeded ? "#Change" : ""], rows, ([name, values, format, isBetterLess]) => [
    name, ...values.map((value) => (value === undefined ? "–" : format(value))),
    succeeded && change(...values, !isBetterLess(runs)),
  ], rows.length);
  const top = most(runs.map(({ record }) => record.seconds ?? 0));
  const timeBar = (run) => {
    const chip = run.record.seconds - run.offChipSeconds;
    const parts = run.parts(run.cycles).map(([name, cycles, colour]) => [name, (chip * cycles) / run.all, colour]);
    return bar([...parts, ["the chip's host", run.offChipSeconds, "var(--neutral)"]], top, seconds);
  };
  const side = (run, at) => el("div.side", {},
    el("h3", {}, swatch(PAIR_COLOURS[at]), `${["First", "Second"][at]}: ${run.name}`),
    !run.succeeded ? el("p.failure", {}, run.record.failure)
      : run.profile ? [timeBar(run), el("p", {}, run.offChipSeconds > 0 && "The dark grey end is the chip's host. On the chip: ", run.profile.bottleneck)]
      : note("This record has no profile. ", run.record.cycles !== undefined && "--profile adds one."));
  return el("section.card.overview", { "data-name": "Overview", "aria-label": "Overview", tabindex: -1 },
    el(succeeded ? "div.verdict" : "div.verdict.failure", {},
      el("p.label", {}, "Comparison"), el("p.sentence", {}, comparisonVerdict(runs))),
    el("div.pair", {}, figures, el("div", {}, runs.map(side))));
}

function comparedProfiles(runs) {
  if (!runs.every((run) => run.succeeded && run.profile)) return null;
  const perCore = (run, list) => list.map(([name, cycles]) => [name, Math.round(cycles / (run.active.length || 1))]);
  const causes = runs.map((run) => perCore(run, run.parts(run.cycles)));
  const functions = runs.map((run) => perCore(run, run.profile.functions.map(({ name, cycles }) => [name, sum(cycles)])));
  const unit = () => note("Cycles of the average core that ran.");
  const byCause = card("Causes", "Causes", null, pairTable("Cause", runs, causes), unit());
  if (runs.some((run) => run.profile.by_layer)) return byCause;
  return el("div.pair", {}, byCause, card("Functions", "Functions", null, pairTable("Function", runs, functions), unit()));
}

function comparedLayers(runs) {
  if (!runs.every(({ record }) => record.network)) return null;
  const lists = runs.map(({ record }) => record.network.layers.map((layer) => [layer.name, layer.total_cycles]));
  return card("Layers", "Layers", null, pairTable("Layer", runs, lists, { inOrder: true }), note("Cycles, each at its own machine's clock."));
}

function comparedSolves(runs) {
  if (!runs.every(({ record }) => record.solve)) return null;
  const phases = runs.map(({ record }) => Object.entries(record.offload?.phases ?? {}));
  return el("div.pair", {},
    card("Solve", "Convergence", legend(runs.map((run, at) => [run.name, seriesColour(at)])), convergencePlot(runs)),
    phases.every((own) => own.length) && card(null, "Phases", null, pairTable("Phase", runs, phases)));
}

function comparedFindings(runs) {
  const counts = runs.map(({ record }) => record.findings.map((finding) => [finding.kind, 1]));
  return counts.flat().length > 0 && card("Findings", "Findings by kind", null, pairTable("Kind", runs, counts, { isNeutral: false }));
}
