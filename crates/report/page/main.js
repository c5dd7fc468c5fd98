// Puts the page together.

const DETAILS = [folderCard, layersCard, tokenCards, solveCards, energyCard, chipCards, timelineCard, codeCards, memoryCard, trafficCards, plainCoresCard];
const runParts = (run) => [...(run.succeeded ? [overviewCard, findingsCard] : [failureCard, findingsCard, overviewCard]), ...DETAILS];
const COMPARISON_PARTS = [comparisonOverview, comparedProfiles, comparedLayers, comparedSolves, comparedFindings];

/** A damaged section of a record costs only its own part of the page. */
function build(part, subject) {
  try {
    return part(subject);
  } catch (error) {
    console.error(error);
    return el("p.hint", { role: "alert" }, `A part of this record is damaged, and cannot be shown (${error.message}).`);
  }
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const style = document.documentElement.style;
  const announce = () => document.dispatchEvent(new Event("theme"));
  system.addEventListener("change", announce);
  return button("◐", () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : system.matches;
    style.colorScheme = isDark ? "light" : "dark";
    announce();
  }, "Switch between light and dark");
}

function start() {
  const runs = JSON.parse(document.getElementById("runs").textContent).map((data) => new Run(data));
  const views = runs.map((run) => [run.name, runParts(run), run]);
  if (runs.length > 1) views.unshift(["Comparison", COMPARISON_PARTS, runs]);
  const [main, contents] = [el("main"), el("nav", { "aria-label": "Sections" })];
  const tabs = views.map(([name], at) => button(name, () => show(at)));
  const built = [];
  function show(view) {
    const [, parts, subject] = views[view];
    replace(main, (built[view] ??= parts.map((part) => build(part, subject))));
    tabs.forEach((tab, at) => tab.setAttribute("aria-pressed", at === view));
    replace(contents, [...main.querySelectorAll("[data-name]")].map((section) => button(section.dataset.name, () => {
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    })));
  }
  const title = el("h1", {}, el("span.brand", {}, "corefield"), runs.length === 1 && runs[0].name);
  document.body.append(el("header.top", {}, title, runs.length > 1 && el("div.tabs", {}, tabs), contents, themeButton()), main);
  show(0);
}

start();
