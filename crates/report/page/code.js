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
  if (!functions?.length) return null;
  const top = most(functions.map(({ cycles }) => sum(cycles)));
  const list = card("Code", "Hot functions", null,
    table(["Function", "#Cycles", "#Share", "~"], [...functions.keys()], (at) => {
      const { cycles } = functions[at];
      return [functionButton(run, at), whole(sum(cycles)), percent(sum(cycles), run.all), bar(run.parts(cycles), top)];
    }, 12),
    note("Cycles of all cores, without those of the functions called."));
  const listing = el("div.listing", { tabindex: 0, role: "region", "aria-label": "Annotated source" });
  const source = card(null, "Source", null, listing);
  run.follow("function", () => {
    for (const choice of list.querySelectorAll("button.name")) {
      choice.setAttribute("aria-pressed", Number(choice.dataset.function) === run.function);
    }
    source.querySelector("h2").textContent = `Source of ${functions[run.function].name}`;
    replace(listing, annotatedSource(run));
    requestAnimationFrame(() => {
      const hottest = listing.querySelector(".hottest");
      if (!hottest) return;
      listing.scrollTop += hottest.getBoundingClientRect().top - listing.getBoundingClientRect().top - listing.clientHeight / 2;
    });
  });
  return el("div.pair.code-pair", {}, list, source);
}

function annotatedSource(run) {
  const lines = run.profile.lines.filter((line) => line.function === run.function);
  if (!lines.length) return note("No source line is known for this function. A compiler records them with -g.");
  const top = most(lines.map((line) => sum(line.cycles)));
  return [...Map.groupBy(lines, (line) => line.file)].map(([file, own]) => {
    const { path, text } = run.profile.files[file];
    const costs = new Map(own.map((line) => [line.line, line.cycles]));
    const around = own.flatMap(({ line }) => Array.from({ length: 2 * CONTEXT + 1 }, (_, at) => line - CONTEXT + at));
    const numbers = [...new Set(around)].filter((number) => costs.has(number) || number in text).sort((a, b) => a - b);
    const rows = numbers.map((number, at) => {
      const cycles = costs.get(number);
      const heat = cycles ? sum(cycles) / top : 0;
      const marks = (heat === 1 ? ".hottest" : "") + (at > 0 && numbers[at - 1] < number - 1 ? ".after-gap" : "");
      return el("tr" + marks, { style: { "--heat": `${22 * heat}%` } },
        el("td.number", { title: cycles && `${whole(sum(cycles))} cycles` }, cycles && percent(sum(cycles), run.all)),
        el("td.gauge", {}, cycles && bar(run.parts(cycles), top)),
        el("td.number.line-number", {}, number), el("td.text", {}, text[number]));
    });
    const missing = !Object.keys(text).length && " (its text was not found when the program ran)";
    return [el("h3", {}, path, missing), el("table", {}, el("tbody", {}, rows))];
  });
}
