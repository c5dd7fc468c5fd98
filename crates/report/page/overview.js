// The top of the page: any failure, the verdict, the main figures, and all cycles by cause.

/** What leads the page of a run that did not succeed. */
function failureCard({ record: { outcome, failure, exit_status: status, host, cores } }) {
  const failed = status && !host ? (cores ?? []).filter((core) => core.exit_status) : [];
  const names = failed.slice(0, 8).map((core) => `${coreId(core)} with ${core.exit_status}`);
  const more = failed.length > names.length ? `, and ${whole(failed.length - names.length)} more` : "";
  return el("section.card.verdict.failure", { role: "alert" },
    el("p.label", {}, outcome === "cut-short" ? "Cut short" : "Failed"), el("p.sentence", {}, failure),
    failed.length > 0 && cores.length > 1 && note(`Cores that exited with a failing status: ${names.join(", ")}${more}.`),
    note("The figures on this page cover the run only as far as it went."));
}

const coreId = ({ id }) => (typeof id === "number" ? "0x" + id.toString(16) : id);

function overviewCard(run) {
  const { record, profile } = run;
  const verdict = profile && el("div.verdict", {},
    el("p.label", {}, run.offChipSeconds ? "Bottleneck on the chip" : "Bottleneck"),
    el(run.succeeded ? "p.sentence" : "p", {}, profile.bottleneck), profile.advice && note(profile.advice),
    run.offChipSeconds > 0 &&
      note(`The chip's host takes ${percent(run.offChipSeconds, record.seconds)} of the simulated time, and is not profiled.`));
  const hint = !profile && record.cycles !== undefined && el("p.hint", {},
    "This record has no profile. For the chip's heat map, the timeline, memory maps and annotated source, run again with ",
    el("code", {}, "--report FILE.html"), ", or with ", el("code", {}, "--profile --record FILE.json"), ".");
  return el("section.card.overview", { "data-name": "Overview", "aria-label": "Overview", tabindex: -1 },
    verdict, tiles(mainFigures(run)), profile && run.all > 0 && causeBreakdown(run), hint);
}

/** The roofline's peak. On the EPU it is the 8-bit one if the run has any MACs of 8 bits. */
function peakName(record, roof) {
  const width = roof.unit === "MAC" && record.epu?.mac_peak?.replace("mixed", "8-bit");
  return `the ${width ? `${width} ` : ""}peak of ${whole(roof.peak)} a cycle`;
}

function mainFigures(run) {
  const { record, profile } = run;
  const { cycles, offload, exit_status: status, instructions, skipped_instructions: skipped, findings, wall } = record;
  const roof = profile?.roofline;
  const lanes = profile && sum(run.active.map((core) => (core.lanes ? core.lanes[0] * core.lanes[1] : 1)));
  const errors = findings.filter((finding) => finding.severity === "error").length;
  return [
    ["Machine", record.machine, profile && `${plural(lanes, "core")} used, ${rough(profile.clock_mhz)}\u00a0MHz`],
    Boolean(status) && ["Exit status", status],
    record.seconds !== undefined && ["Simulated time", seconds(record.seconds),
      offload && `${seconds(offload.chip_seconds)} on the chip, ${seconds(offload.host_seconds)} on its host`],
    cycles !== undefined && ["Cycles", whole(cycles)],
    instructions !== undefined && ["Instructions", metric(instructions, "").trim(),
      skipped > 0 && `${percent(skipped, instructions)} of them polling`],
    roof?.operations > 0 && ["Throughput", metric((roof.operations * run.clock) / profile.total, `${roof.unit}/s`),
      `${percent(roof.operations / profile.total, roof.peak)} of ${peakName(record, roof)}${run.offChipSeconds ? ", while the chip works" : ""}`],
    ...tokenFigures(record.generate),
    record.epu?.joules > 0 && !offload && ["Estimated energy", joules(record.epu.joules), `at ${rough(record.epu.watts)}\u00a0W`],
    record.solve && ["Backward error", scientific(record.solve.backward_error),
      plural(record.solve.iterations, "iteration")],
    ["Findings", whole(findings.length), errors > 0 && plural(errors, "error")],
    ["Host time", seconds(wall.seconds), cycles !== undefined && "to simulate it"],
  ];
}

function causeBreakdown(run) {
  const { causes } = run.profile;
  const isVisible = (cycles) => cycles >= run.all / 2000;
  const column = (kind, at) => {
    const cycles = run.ofKind(run.cycles, kind);
    const own = run.order.filter((cause) => causes[cause].kind === kind && isVisible(run.cycles[cause]));
    return isVisible(cycles) && el("div", {},
      el("strong", {}, kind === "idle" && swatch(kindColour(kind)), `${KIND_NAMES[at]} ${percent(cycles, run.all)}`),
      kind !== "idle" && own.map((cause) => el("span", { title: `${whole(run.cycles[cause])} cycles` },
        swatch(causes[cause].colour), `${causes[cause].name} ${percent(run.cycles[cause], run.all)}`)));
  };
  return el("div.breakdown", {}, bar(run.parts(run.cycles), run.all), el("div.kinds", {}, KINDS.map(column)));
}

/** Without a profile, what the record says of each core. */
function plainCoresCard({ record, profile }) {
  if (profile) return null;
  const { cores, epu, myriad, cycles } = record;
  if (cores) {
    return card("Cores", "Cores", null, table(["Core", "State", "#Instructions", "#Last cycle", "~"], cores, (core) => [
      coreId(core), core.state + (core.exit_status ? ` with ${core.exit_status}` : ""),
      whole(core.instructions), whole(core.cycles), bar([["cycles", core.cycles, kindColour("compute")]], cycles),
    ], 16));
  }
  if (myriad) {
    const named = (cores, name) => cores.map((core, at) => ({ ...core, name: `${name} ${at}` }));
    const all = [...named(myriad.leons, "LEON"), ...named(myriad.shaves, "SHAVE")];
    return card("Cores", "Cores", null, table(["Core", "#Busy", "#Contention", "#FLOP", "~"], all, (core) => [
      core.name, percent(core.busy_cycles, cycles), percent(core.contention_cycles, cycles), whole(core.flops),
      bar([["busy", core.busy_cycles, kindColour("compute")], ["contention", core.contention_cycles, kindColour("stall")]], cycles),
    ], 16));
  }
  return epu && card("Cycles", "Cycles by class", null, table(["Class", "#Cycles", "#Share", "~"], classParts(epu.cycles),
    (part) => [part[0], whole(part[1]), percent(part[1], cycles), bar([part], cycles)]));
}
