// The chip as a grid, with heat on its cores and links, and the account of the chosen core.

const CELL = 100;
/** With more cores than this, they are too small for labels. */
const MOST_LABELLED = 64;

function chipCards(run) {
  return run.profile && el("div.pair.chip-pair", {}, chipCard(run), coreCard(run));
}

/** What a core's colour can show: a name, a colour, and a core's share of the run. */
function heatChoices(run) {
  const { causes, cores, total } = run.profile;
  const kinds = KINDS.slice(0, 3).map((kind, at) =>
    [KIND_NAMES[at], kindColour(kind), (core) => run.ofKind(core.cycles, kind) / total]);
  const dma = ["DMA", "var(--dma)", (core) => most(core.engines.map((engine) => engine.busy)) / total];
  const single = run.order.filter((at) => causes[at].kind !== "idle").map((at) =>
    [`– ${causes[at].name}`, kindColour(causes[at].kind), (core) => core.cycles[at] / total]);
  return [kinds[0], ...[...kinds.slice(1), dma, ...single].filter(([, , share]) => cores.some(share))];
}

function chipCard(run) {
  const { cores, parts, total } = run.profile;
  const blocks = [...cores, ...parts];
  const [rows, cols] = [0, 1].map((axis) => most(blocks.map(({ place }) => place[axis] + place[axis + 2])));
  const labelled = cores.length <= MOST_LABELLED;
  const boxes = new Map(blocks.map((block) => [block.name, boxOf(block)]));
  const [coreLayer, linkLayer, cursor] = [svg("g"), svg("g.links"), svg("rect.cursor", { rx: 12 })];
  const [heatScale, linkScale] = [el("span.scale"), el("span.scale")];
  const step = (down, right) => () => run.choose("core", neighbour(cores, run.core, down, right));
  const picture = svg("svg.chip", {
    viewBox: `0 0 ${cols * CELL} ${rows * CELL}`,
    style: { "max-height": `${clamp(rows * 110, 200, labelled ? 440 : 640)}px` },
    tabindex: 0,
    role: "application",
    "aria-label": "The chip. The arrow keys choose a core.",
    keydown: keys({ ArrowUp: step(-1, 0), ArrowDown: step(1, 0), ArrowLeft: step(0, -1), ArrowRight: step(0, 1) }),
  }, parts.map((part) => partShape(part, boxes.get(part.name), Math.max(rows, cols))), coreLayer, linkLayer, cores.length > 1 && cursor);

  const choices = heatChoices(run);
  function showHeat(choice) {
    const [name, colour, share] = choices[choice];
    const top = cores.length > 1 ? most(cores.map(share)) || 1 : 1;
    replace(coreLayer, cores.map((core) => {
      const fill = mix("var(--cold)", colour, share(core) / top);
      const shape = coreShape(core, boxes.get(core.name), fill, labelled && share(core));
      shape.append(svg("title", {}, `${core.name}: ${name.replace("– ", "")} ${percent(share(core))}`));
      shape.addEventListener("click", () => run.choose("core", core));
      return shape;
    }));
    replace(heatScale, ramp("cores", "var(--cold)", colour, percent(top)));
  }

  const networks = [...new Set(run.links.map((link) => link.network))];
  function showLinks(choice) {
    // Where several networks join two blocks, the busiest is drawn.
    const chosen = run.links.filter((link) => (choice === 0 || link.network === networks[choice - 1]) &&
      link.from !== link.to && boxes.has(link.from) && boxes.has(link.to));
    const drawn = [...new Map(largestFirst(chosen, (link) => -link.busy).map((link) => [`${link.from}\n${link.to}`, link])).values()];
    const top = most(drawn.map((link) => link.busy));
    // The scale is a square root, so that one full link does not hide all the others.
    replace(linkLayer, drawn.map((link) => linkShape(link, boxes, Math.sqrt(link.busy / (top || 1)), total)));
    replace(linkScale, drawn.length > 0 && ramp("links", "var(--link-cold)", "var(--link)", `${percent(top, total)} busy`, 25));
  }

  showHeat(0);
  showLinks(0);
  run.follow("core", () => {
    const { x, y, width, height } = boxes.get(run.core.name);
    fill(cursor, { x: x - 5, y: y - 5, width: width + 10, height: height + 10 }, []);
  });
  const tools = [
    menu("Heat", choices.map(([name]) => name), showHeat),
    networks.length > 1 && menu("Links", ["All", ...networks, "None"], showLinks),
  ];
  return card("Chip", "The chip", tools, picture, el("div.legend", {}, heatScale, linkScale));
}

/** The colour that lies `part` of the way between two. A browser draws one that lies beyond them in black. */
function mix(from, to, part) {
  return `color-mix(in oklab, ${to} ${clamp(100 * part || 0, 0, 100).toFixed(1)}%, ${from})`;
}

function ramp(name, from, to, top, middle = 50) {
  const background = `linear-gradient(90deg in oklab, ${from}, ${middle}%, ${to})`;
  return [`${name}: 0`, el("i.ramp", { style: { background } }), top];
}

function boxOf({ place: [row, col, rows, cols] }) {
  const gap = 15;
  return { x: col * CELL + gap, y: row * CELL + gap, width: cols * CELL - 2 * gap, height: rows * CELL - 2 * gap };
}

/** The nearest core in a direction. */
function neighbour(cores, { place: [row, col] }, down, right) {
  const ahead = ({ place }) => (place[0] - row) * down + (place[1] - col) * right;
  const aside = ({ place }) => Math.abs((place[0] - row) * right + (place[1] - col) * down);
  return largestFirst(cores.filter((core) => ahead(core) > 0), (core) => -ahead(core) - 3 * aside(core))[0];
}

/** Text in the middle of a box, made small enough to fit. */
function boxLabel(text, box, size, drop = 0) {
  const upright = box.height > 2 * box.width && text.length > 4;
  const fitted = Math.min(size, (1.6 * (upright ? box.height : box.width)) / text.length);
  const transform = `translate(${box.x + box.width / 2} ${box.y + box.height / 2 + drop}) rotate(${upright ? -90 : 0})`;
  return svg("text", { transform, style: { "font-size": `${fitted}px` } }, text);
}

function partShape(part, box, cells) {
  return svg("g.part", {}, svg("rect", { ...box, rx: 8 }), boxLabel(part.name, box, Math.max(20, 2.5 * cells)));
}

function coreShape(core, box, fill, share) {
  if (core.lanes) return arrayShape(core, box, fill);
  const labels = share !== false && [
    boxLabel(core.name.replace(/^core /, ""), box, 13, -14), boxLabel(`${Math.round(100 * share) || 0}%`, box, 21, 10)];
  return svg("g.core", { style: { "--fill": fill } }, svg("rect", { ...box, rx: 8, style: { fill } }), labels);
}

/** An array in lockstep: one colour, ruled into its cores. */
function arrayShape({ lanes: [rows, cols] }, box, fill) {
  const { x, y, width, height } = box;
  const across = Array.from({ length: rows - 1 }, (_, at) => `M${x} ${y + (height * (at + 1)) / rows}h${width}`);
  const down = Array.from({ length: cols - 1 }, (_, at) => `M${x + (width * (at + 1)) / cols} ${y}v${height}`);
  return svg("g.core", {}, svg("rect", { ...box, rx: 6, style: { fill } }),
    svg("path.lanes", { d: [...across, ...down].join(""), "stroke-width": width / cols / 6 }));
}

/** An arrow between the facing edges of two blocks, on its own side of their middle. */
function linkShape(link, boxes, heat, total) {
  const [a, b] = [boxes.get(link.from), boxes.get(link.to)];
  const ends = (start, size) => {
    const [low, high] = [Math.max(a[start], b[start]), Math.min(a[start] + a[size], b[start] + b[size])];
    return low <= high ? [(low + high) / 2, (low + high) / 2] : a[start] < b[start] ? [high, low] : [low, high];
  };
  const [[x, toX], [y, toY]] = [ends("x", "width"), ends("y", "height")];
  const [end, half] = [Math.hypot(toX - x, toY - y) - 2, 2.5 + 5.5 * heat];
  // Between the long parts beside a large grid, it grows with them.
  const breadth = Math.max(1, Math.min(a.height, b.height) / (5 * CELL));
  return svg("path", {
    d: `M2 ${-half}H${end - 10}v-4L${end} 0L${end - 10} ${half + 4}v-4H2Z`,
    transform: `translate(${x} ${y}) rotate(${(Math.atan2(toY - y, toX - x) * 180) / Math.PI}) scale(1 ${breadth}) translate(0 14)`,
    style: { fill: mix("var(--link-cold)", "var(--link)", heat) },
  }, svg("title", {}, `${link.from} to ${link.to} (${link.network}): ${bytes(link.bytes)}, ${percent(link.busy, total)} busy`));
}

function coreCard(run) {
  const { functions, total, by_layer: byLayer } = run.profile;
  const body = el("div");
  const section = card(null, "The chosen core", null, body);
  const title = fill(section.querySelector("h2"), { "aria-live": "polite" }, []);
  const row = (part, label) => [label ?? part[0], whole(part[1]), percent(part[1], total), bar([part], total)];
  run.follow("core", () => {
    const { name, cycles, engines, lanes } = run.core;
    const shared = lanes ? run.profile.engines.filter((engine) => engine.core === null) : [];
    const dma = [...engines, ...shared].map((engine) => [engine.name, engine.busy, "var(--dma)"]);
    const own = run.core.functions.map(([at, cycles]) => [functions[at].name, cycles, "var(--neutral)", at]);
    title.textContent = lanes ? `${name}: ${lanes[0]} × ${lanes[1]} cores in lockstep` : name;
    replace(body,
      table(["Cause", "#Cycles", "#Share", "~"], [...run.parts(cycles).filter(([, amount]) => amount > 0), ...dma],
        (part) => row(part, dma.includes(part) ? `${part[0]}, alongside` : null), 24),
      own.length > 0 && table([byLayer ? "Layer" : "Function", "#Cycles", "#Share", "~"], own.slice(0, 4),
        (part) => row(part, byLayer ? el("span.name", { title: part[0] }, part[0]) : functionButton(run, part[3], true))));
  });
  section.classList.add("account");
  return section;
}
