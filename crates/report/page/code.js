// Hot functions, and the annotated source of the chosen one.

/** The lines shown on each side of one that took cycles. */
const CONTEXT = 3;

function functionButton(run, at, scrolls = false) {
  const click = () => {
    run.choose("function", at);
    if (scrolls) document.querySelector("[data-name=Code]").scrollIntoView();
  };
  const { name } = run.profile.functions[at];
  return el("button.name", { type: "button", title: name, "data-function": at, click }, name);
}

function codeCards(run) {
  const functions = run.profile?.functions;
  if (!functions?.length || run.profile.by_layer) return null;
  const top = most(functions.map(({ cycles }) => sum(cycles)));
  const list = card("Code", "Hot functions", null,
    table(["Function", "#Cycles", "#Share", "~"], [...functions.keys()], (at) => {
      const { cycles } = functions[at];
      return [functionButton(run, at), whole(sum(cycles)), percent(sum(cycles), run.all), bar(run.parts(cycles), top)];
    }, 12),
    note("Cycles of all cores, without those of the functions called."));
  const listing = el("div.listing", { tabindex: 0, role: "region", "aria-label": "Annotated source" });
  const whose = el("span.scale");
  const source = card(null, "Source", whose, listing);
  function draw() {
    for (const choice of list.querySelectorAll("button.name")) {
      choice.setAttribute("aria-pressed", Number(choice.dataset.function) === run.function);
    }
    source.querySelector("h2").textContent = `Source of ${functions[run.function].name}`;
    whose.textContent = run.profile.cores.length > 1 ? `Chosen: ${run.core.name}` : "";
    replace(listing, annotatedSource(run));
    requestAnimationFrame(() => {
      const hottest = listing.querySelector(".hottest");
      if (!hottest) return;
      listing.scrollTop += hottest.getBoundingClientRect().top - listing.getBoundingClientRect().top - listing.clientHeight / 2;
    });
  }
  run.addEventListener("core", draw);
  run.follow("function", draw);
  return el("div.pair.code-pair", {}, list, source);
}

function annotatedSource(run) {
  const { cores, lines: all, total } = run.profile;
  const here = new Map(run.core.lines.map(([at, cycles]) => [all[at], cycles]));
  const lines = all.filter((line) => line.function === run.function);
  if (!lines.length) return note("No source line is known for this function. A compiler records them with -g.");
  const top = most(lines.map((line) => sum(line.cycles)));
  // Cores may run different programs whose functions share a name, so the chosen core's file leads.
  const sorted = largestFirst(lines, (line) => here.get(line) ?? 0);
  const hasColumn = cores.length > 1 && here.size > 0;
  const heads = () => hasColumn && el("thead", {}, el("tr", {},
    el("th.number", {}, run.core.name), el("th.number", {}, "all cores"), el("th", { colspan: 3 })));
  return [...Map.groupBy(sorted, (line) => line.file)].map(([file, own]) => {
    const { path, text } = run.profile.files[file];
    const byNumber = new Map(own.map((line) => [line.line, line]));
    const around = own.flatMap(({ line }) => Array.from({ length: 2 * CONTEXT + 1 }, (_, at) => line - CONTEXT + at));
    const numbers = [...new Set(around)].filter((number) => byNumber.has(number) || number in text).sort((a, b) => a - b);
    const share = (cycles, scale) => el("td.number", { title: cycles && `${whole(cycles)} cycles` }, cycles && percent(cycles, scale));
    const rows = numbers.map((number, at) => {
      const line = byNumber.get(number);
      const cycles = line && sum(line.cycles);
      const marks = (line === sorted[0] ? ".hottest" : "") + (at > 0 && numbers[at - 1] < number - 1 ? ".after-gap" : "");
      return el("tr" + marks, { style: { "--heat": `${(22 * (cycles ?? 0)) / top}%` } },
        hasColumn && share(here.get(line), total), share(cycles, run.all),
        el("td.gauge", {}, line && bar(run.parts(line.cycles), top)),
        el("td.number.line-number", {}, number), el("td.text", {}, text[number]));
    });
    const missing = !Object.keys(text).length && " (its text was not found when the program ran)";
    return [el("h3", {}, path, missing), el("table", {}, heads(), el("tbody", {}, rows))];
  });
}
