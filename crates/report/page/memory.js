// Memory maps: the chosen core's in full, and every distinct one in brief.

const REGION_COLOURS = new Map([
  ["code", "var(--compute)"], ["data", "var(--dma)"], ["stack", "var(--stall)"], ["reserved", "var(--neutral)"]]);
const regionColour = ({ kind }) => REGION_COLOURS.get(kind) ?? "var(--neutral)";

function memoryMap(memory, isLarge) {
  const across = (value) => `${(100 * value) / (memory.bytes || 1)}%`;
  const describe = (region) => `${region.name}: ${bytes(region.bytes)} at ${hex(region.start)}`;
  return el(isLarge ? "div.map.large" : "div.map", { role: "img", "aria-label": `The memory of ${memory.block}` },
    memory.regions.map((region) => el("span", {
      title: describe(region),
      style: { left: across(region.start), width: across(region.bytes), "--fill": regionColour(region) },
    }, isLarge && region.bytes > memory.bytes / 25 && region.name)),
    memory.banks.slice(1).map((_, at) => el("i", { style: { left: `${(100 * (at + 1)) / memory.banks.length}%` } })));
}

function memoryDetail(memory) {
  const { banks, regions } = memory;
  const bank = (address) => Math.floor((address * banks.length) / memory.bytes);
  const banksOf = ({ start, bytes }) => [...new Set([bank(start), bank(start + Math.max(bytes, 1) - 1)])].join(" to ");
  const amount = (moved) => (memory.countsAccesses ? `${metric(moved, "").trim()} accesses` : `${bytes(moved)} moved`);
  const traffic = banks.map((moved, at) => el("div", {},
    `Bank ${at}`, sum(banks) > 0 && [el("small", {}, amount(moved)), bar([["traffic", moved, "var(--link)"]], most(banks))]));
  const map = [
    el("h3", {}, `${memory.block}: ${bytes(sum(regions.map((region) => region.bytes)))} of ${bytes(memory.bytes)} in use`),
    memoryMap(memory, true),
    el("div.banks", {}, traffic),
  ];
  const headings = ["Region", "#Start", "#Size", banks.length ? "#Banks" : ""];
  const list = regions.length > 0 && table(headings, largestFirst(regions, (region) => region.bytes), (region) => [
    [swatch(regionColour(region)), region.name], hex(region.start), `${whole(region.bytes)} B`,
    banks.length > 0 && banksOf(region),
  ], 6);
  return [map, list];
}

function memoryCard(run) {
  const memories = run.memories;
  if (!memories?.length) return null;
  const [map, list] = [el("div"), el("div")];
  const show = (choice) => {
    memoryDetail(memories[choice]).forEach((part, at) => replace([map, list][at], part));
    chooser.querySelector("select").selectedIndex = choice;
  };
  const chooser = menu("Memory", memories.map((memory) => memory.block), show);
  show(0);
  run.follow("core", () => {
    const own = memories.findIndex((memory) => memory.block === run.core.name);
    if (own >= 0) show(own);
  });
  const groups = [...Map.groupBy(memories, (memory) => memory.layout).values()];
  const stack = ({ regions }) => sum(regions.filter(({ kind }) => kind === "stack").map((region) => region.bytes));
  const hasStacks = memories.some(stack);
  const all = memories.length > 1 && table(["Memory", "~Map", hasStacks ? "#Deepest stack" : ""], groups, ([first, ...alike]) => [
    el("button.name", { type: "button", click: () => show(memories.indexOf(first)) },
      first.block, alike.length > 0 && ` and ${whole(alike.length)} alike`),
    memoryMap(first, false), hasStacks && `${whole(stack(first))} B`,
  ], 6);
  const kinds = new Set(memories.flatMap(({ regions }) => regions.map(({ kind }) => kind)));
  const key = legend([...REGION_COLOURS].filter(([kind]) => kinds.has(kind)));
  return card("Memory", "Memory maps", [key, memories.length > 1 && chooser], el("div.pair", {}, el("div", {}, map, all), list));
}
