// A network's layers, and a solve's convergence. Neither needs a profile.

const EPU_CLASSES = [
  ["mac", "compute", 0], ["compute", "compute", 1], ["data_array", "compute", 2], ["predication", "compute", 3],
  ["data_ocm", "wait", 0], ["data_external", "wait", 1]];
const MYRIAD_CLASSES = [["leon", "compute", 2], ["shave", "compute", 0], ["wait", "wait", 0]];

/** Cycles by the chip's classes, as the parts of a bar; in a profile's colours where it has the class. */
function classParts(cycles, run) {
  const known = (name) => run?.profile?.causes.find((cause) => cause.name === name)?.colour;
  const classes = run?.record.myriad ? MYRIAD_CLASSES : EPU_CLASSES;
  return classes.map(([name, kind, rank]) => [name, cycles[name] ?? 0, known(name) ?? shade(kind, rank)]);
}

/** Each output against the float run, if there was one. */
function outputErrors(network) {
  const outputs = Object.entries(network.outputs ?? {});
  if (outputs.length === 0) return null;
  const share = (error) => `${(100 * error).toFixed(2)} %`;
  return [
    table(["Model output", "#Overall error", "#Error in its worst part", "That part"], outputs, ([name, own]) => [
      el("span.name", { title: name }, name), share(own.overall_error), share(own.error), own.worst_part,
    ], 40),
    note(`The tolerance is ${share(network.tolerance)}. Saturated values: ${whole(network.saturated)}.`),
  ];
}

/** The accuracy and the steady state of a run on a folder of inputs. */
function folderCard(run) {
  const network = run.record.network;
  if (!network?.folder) return null;
  const { folder } = network;
  const known = (value, show) => typeof value === "number" && show(value);
  const share = (error) => `${(100 * error).toFixed(2)} %`;
  const took = (cycles, ddr) => `${whole(cycles)} cycles, ${bytes(ddr)} of DDR traffic`;
  const facts = [
    ["Inputs", whole(folder.inputs) + (folder.replanned ? `, of which ${whole(folder.replanned)} replanned` : "")],
    ["Throughput", known(network.inferences_per_second, (rate) => `${rough(rate)} inferences a second`)],
    ["First inference", took(folder.first_cycles, folder.first_ddr_bytes)],
    ["Steady state", known(folder.steady_cycles, (cycles) => took(cycles, folder.steady_ddr_bytes))],
    ["Energy of an inference", known(folder.steady_joules, (joules) => `${rough(1e3 * joules)} mJ`)],
    ["Weights that stay in OCM", folder.resident_bytes > 0 && bytes(folder.resident_bytes)],
    ["Error", known(network.error, (worst) => `${share(folder.mean_error)} on average, ${share(worst)} at worst`)],
    ["Highest score as in the float run", known(folder.agreement, share)],
    ["Top-1 accuracy", known(folder.top1, share)],
    ["Top-1 accuracy of the float run", known(folder.float_top1, share)],
  ].filter(([, value]) => value);
  const [body, top] = [el("div"), most(folder.runs.map((own) => own.error ?? 0))];
  const classes = [["#Class", "class"], ["#In the float run", "float_class"], ["#Label", "label"]]
    .filter(([, field]) => typeof folder.runs[0][field] === "number");
  const headings = ["Input", "#Cycles", "#Error", "~", ...classes.map(([heading]) => heading)];
  const show = (choice) => replace(body, table(headings, choice ? largestFirst(folder.runs, (own) => own.error ?? 0) : folder.runs, (own) => [
    el("span.name", { title: own.input }, own.input + (own.replanned ? " (replanned)" : "")), whole(own.cycles), known(own.error, share),
    top > 0 && bar([["error", own.error, shade("wait", 0)]], top, share), ...classes.map(([, field]) => String(own[field])),
  ], 10));
  show(0);
  return el("div.pair", {},
    card("Inputs", "The folder of inputs", null, el("dl.facts", {}, facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]))),
    card(null, "Each input", menu("Order", ["As run", "Greatest error first"], show), body));
}

function layersCard(run) {
  const network = run.record.network;
  if (!network) return null;
  const { layers } = network;
  const cost = (layer) => layer.total_cycles;
  const [body, top] = [el("div"), most(layers.map(cost))];
  const headings = ["Layer", "Operators", "Output", "#Cycles", "~", "#MAC use", "Of peak", "Limit", "Format", "#Saturated", "#Error"];
  const show = (choice) => replace(body, table(headings, choice ? largestFirst(layers, cost) : layers, (layer) => [
    el("span.name", { title: layer.name }, layer.name), [layer.operators].flat().join(" + "), [layer.output_shape].flat().join("×"),
    whole(cost(layer)), bar(classParts(layer.cycles, run), top), layer.macs > 0 && percent(layer.mac_utilisation), layer.mac_peak,
    layer.limit, layer.format, typeof layer.saturated === "number" && whole(layer.saturated), typeof layer.error === "number" && percent(layer.error),
  ], 40));
  show(0);
  const key = legend(classParts({}, run).map(([name, , colour]) => [name, colour]));
  return card("Layers", network.folder ? "Layers of the last inference" : "Layers", [key, menu("Order", ["As run", "Slowest first"], show)], body, outputErrors(network),
    note(`One inference takes ${seconds(network.latency_seconds)}: ${rough(network.inferences_per_second)} a second.`));
}

/** An EPU's estimated energy and area, part by part. */
function energyCard({ record: { epu } }) {
  if (!epu?.joules_by_part) return null;
  const parts = (heading, amounts, all, format) =>
    table(["Part", `#${heading}`, "#Share", "~"], largestFirst(Object.entries(amounts), ([, own]) => own), ([name, own]) =>
      [name.replaceAll("_", " "), format(own), percent(own, all), bar([[name, own, kindColour("compute")]], all, format)]);
  const area = (value) => `${rough(value)}\u00a0mm²`;
  return el("div.pair", {},
    card("Energy", `Energy: about ${joules(epu.joules)}`, null, parts("Energy", epu.joules_by_part, epu.joules, joules),
      note("Energy and area are rough estimates from figures for other chips. Use them to compare designs.")),
    card(null, `Area: about ${area(epu.area_mm2)}`, null, parts("Area", epu.area_mm2_by_part, epu.area_mm2, area)));
}

/** The backward error after each step, for one run or several. */
function convergencePlot(runs) {
  const histories = runs.map(({ record: { solve } }) => solve.history ?? [{ kind: "solve", ...solve }]);
  const limit = runs[0].record.solve.backward_error_limit;
  const errors = histories.flat().map((step) => step.backward_error);
  const up = logAxis("backward error", [...errors, limit]);
  return plot("Convergence", linearAxis("step", Math.max(3, most(histories.map((steps) => steps.length)))), up, (pen) => [
    limit > 0 && pen.level(limit, "limit"),
    histories.map((steps, run) => {
      const points = steps.map((step, at) => [at, step.backward_error ?? up.high]);
      return [
        points.length > 1 && pen.line(points, seriesColour(run)),
        points.map((point, at) => pen.dot(...point, seriesColour(run), `${steps[at].kind}: ${scientific(steps[at].backward_error)}`)),
      ];
    }),
  ]);
}

function solveCards(run) {
  const { solve, offload, cycles, wall } = run.record;
  if (!solve) return null;
  const facts = [
    ["System", solve.order && `${whole(solve.order)} × ${whole(solve.order)}, ${plural(solve.right_hand_sides, "right-hand side")}`],
    ["Path", solve.reason ?? solve.path],
    ["Fell back to fp64", solve.fell_back ? "yes" : "no"],
    ["Backward error", `${scientific(solve.backward_error)}, with a limit of ${scientific(solve.backward_error_limit)}`],
    ["Condition number", solve.condition && `about ${scientific(solve.condition)}`],
    ["Host time to solve", wall.solve_seconds && seconds(wall.solve_seconds)],
  ].filter(([, value]) => value);
  const phases = largestFirst(Object.entries(offload?.phases ?? {}).filter(([, own]) => own > 0), ([, own]) => own);
  const steps = [...(solve.history ?? []).entries()];
  return el("div.pair", {}, card("Solve", "Convergence", null, convergencePlot([run])), card(null, "The solve", null,
    el("dl.facts", {}, facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    phases.length > 0 && table(["Phase", "#Cycles", "#Share", "~"], phases, ([name, own]) =>
      [name.replaceAll("_", " "), whole(own), percent(own, cycles), bar([[name, own, kindColour("compute")]], cycles)]),
    steps.length > 0 && table(["Step", "Kind", "#Backward error"], steps,
      ([at, step]) => [at, step.kind, scientific(step.backward_error)], phases.length ? 3 : 8)));
}
