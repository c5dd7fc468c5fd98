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
function pairTable(heading, runs, lists, inOrder = false) {
  const maps = lists.map((list) =>
    new Map([...Map.groupBy(list, ([name]) => name)].map(([name, own]) => [name, sum(own.map(([, cycles]) => cycles))])));
  const names = [...new Set(maps.flatMap((map) => [...map.keys()]))];
  const rows = names.map((name) => [name, ...maps.map((map) => map.get(name) ?? 0)]).filter(([, a, b]) => a || b);
  const top = most(rows.flatMap(([, a, b]) => [a, b]));
  const sorted = inOrder ? rows : largestFirst(rows, ([, a, b]) => Math.abs(b - a));
  return table([heading, "#First", "#Second", "#Change", "~"], sorted, ([name, ...values]) => [
    el("span.name", { title: name }, name), ...values.map(whole), change(...values),
    el("div.bars", {}, values.map((value, at) => bar([[runs[at].name, value, PAIR_COLOURS[at]]], top))),
  ], inOrder ? 40 : 14);
}

function comparisonVerdict(runs) {
  const both = (measure) => runs.every(measure) && runs.map(measure);
  const time = both((run) => run.profile && run.seconds(run.profile.total));
  const cycles = both((run) => run.record.cycles);
  const [a, b] = time || cycles || runs.map(({ record: { wall } }) => wall.solve_seconds ?? wall.seconds);
  const measure = time ? "simulated time" : cycles ? "cycles" : "host time";
  const [first, second] = runs.map((run) => run.name);
  if (a === b || !a || !b) return `${second} and ${first} do not differ in ${measure}.`;
  const [ratio, word] = b < a ? [a / b, "faster"] : [b / a, "slower"];
  return `${second} is ${ratio < 1.1 ? percent(ratio - 1) : `${rough(ratio)} times`} ${word} than ${first}, in ${measure}.`;
}

const COMPARED_FIGURES = [
  ["Machine", ({ record }) => record.machine, String],
  ["Cycles", ({ record }) => record.cycles, whole],
  ["Simulated time", (run) => run.profile && run.seconds(run.profile.total), seconds],
  ["Instructions", ({ record }) => record.instructions, whole],
  ["Data over links", (run) => run.links && sum(run.links.map((link) => link.bytes)), bytes],
  ["Iterations", ({ record }) => record.solve?.iterations, whole],
  ["Backward error", ({ record }) => record.solve?.backward_error, scientific],
  ["Findings", ({ record }) => record.findings.length, whole],
  ["Host time", ({ record }) => record.wall.seconds, seconds],
];

function comparisonOverview(runs) {
  const rows = COMPARED_FIGURES.map(([name, read, format]) => [name, runs.map(read), format])
    .filter(([, values]) => values.some((value) => value !== undefined));
  const figures = table(["", "#First", "#Second", "#Change"], rows, ([name, values, format]) =>
    [name, ...values.map((value) => (value === undefined ? "–" : format(value))), change(...values, name === "Host time")]);
  const top = most(runs.map((run) => (run.profile ? run.seconds(run.profile.total) : 0)));
  const side = (run, at) => el("div.side", {},
    el("h3", {}, swatch(PAIR_COLOURS[at]), `${["First", "Second"][at]}: ${run.name}`),
    run.profile
      ? [bar(run.parts(run.cycles), (run.all * top) / run.seconds(run.profile.total)), el("p", {}, run.profile.bottleneck)]
      : note("This record has no profile. ", run.record.cycles !== undefined && "--profile adds one."));
  return el("section.card.overview", { "data-name": "Overview", "aria-label": "Overview", tabindex: -1 },
    el("div.verdict", {}, el("p.label", {}, "Comparison"), el("p.sentence", {}, comparisonVerdict(runs))),
    el("div.pair", {}, figures, el("div", {}, runs.map(side))));
}

function comparedProfiles(runs) {
  if (!runs.every((run) => run.profile)) return null;
  const perCore = (run, list) => list.map(([name, cycles]) => [name, Math.round(cycles / (run.active.length || 1))]);
  const causes = runs.map((run) => perCore(run, run.parts(run.cycles)));
  const functions = runs.map((run) => perCore(run, run.profile.functions.map(({ name, cycles }) => [name, sum(cycles)])));
  const unit = () => note("Cycles of the average core that ran.");
  return el("div.pair", {},
    card("Causes", "Causes", null, pairTable("Cause", runs, causes), unit()),
    card("Functions", "Functions", null, pairTable("Function", runs, functions), unit()));
}

function comparedLayers(runs) {
  if (!runs.every(({ record }) => record.network)) return null;
  const lists = runs.map(({ record }) => record.network.layers.map((layer) => [layer.name, layer.total_cycles]));
  return card("Layers", "Layers", null, pairTable("Layer", runs, lists, true));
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
  return counts.flat().length > 0 && card("Findings", "Findings by kind", null, pairTable("Kind", runs, counts));
}
