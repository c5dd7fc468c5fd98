// Building elements and formatting numbers. Text from a record only ever becomes a text node or
// an attribute's value, so it cannot become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** An HTML element. `tag` may end in classes, as "div.card"; a function is an event's listener. */
function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

const SVG = new DOMParser().parseFromString("<svg></svg>", "text/html").body.firstChild.namespaceURI;

function svg(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElementNS(SVG, name);
  return fill(node, { class: classes.join(" ") || null, ...attributes }, children);
}

function replace(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largestFirst = (items, size) => [...items].sort((a, b) => size(b) - size(a));

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = (value) => WHOLE.format(value);
const rough = (value) => THREE_DIGITS.format(value);
const hex = (value) => "0x" + value.toString(16).padStart(4, "0");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const scientific = (value) => (typeof value === "number" ? value.toExponential(1) : "–");

function percent(part, all = 1) {
  const value = (100 * part) / (all || 1);
  return `${value > 0 && value < 0.05 ? "<0.1" : value.toFixed(1)}\u00a0%`;
}

function scaled(value, base, units) {
  const power = clamp(Math.floor(Math.log(value || 1) / Math.log(base) + 1e-9), 0, units.length - 1);
  return `${rough(value / base ** power)}\u00a0${units[power]}`;
}
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const seconds = (value) => scaled(value * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const joules = (value) => scaled(value * 1e12, 1000, ["pJ", "nJ", "µJ", "mJ", "J"]);
const metric = (value, unit) => scaled(value, 1000, ["", "k", "M", "G", "T", "P"].map((p) => p + unit));

/** A titled part of the page. `short` names it in the menu; `tools` stand beside the title. */
function card(short, title, tools, ...body) {
  return el("section.card", { "data-name": short, "aria-label": title, tabindex: -1 },
    el("header", {}, el("h2", {}, title), el("div.tools", {}, tools)), body);
}

/** A labelled menu. `change` gets the position of the choice. */
function menu(label, names, change, chosen = 0) {
  const select = el("select", { change: () => change(select.selectedIndex) },
    names.map((name) => el("option", {}, name)));
  select.selectedIndex = chosen;
  return el("label", {}, label, select);
}

const button = (text, click, label) => el("button", { type: "button", click, "aria-label": label }, text);
const note = (...text) => el("p.note", {}, text);
const swatch = (colour) => el("i.swatch", { style: { color: colour } });
const legend = (entries) =>
  el("div.legend", {}, entries.map(([name, colour]) => el("span", {}, swatch(colour), name)));

function tiles(entries) {
  return el("dl.tiles", {}, entries.filter(Boolean).map(([name, value, detail]) =>
    el("div", {}, el("dt", {}, name), el("dd", {}, value), detail && el("dd.detail", {}, detail))));
}

/** A bar of `[name, amount, colour]` parts, whose full width stands for `scale`. */
function bar(parts, scale, format = whole) {
  const shown = parts.filter(([, amount]) => amount > 0);
  const describe = ([name, amount]) => `${name}: ${format(amount)}`;
  return el("div.stack", { role: "img", "aria-label": shown.map(describe).join("; ") || "nothing" },
    shown.map((part) => el("span", {
      title: describe(part),
      style: { width: `${(100 * part[1]) / (scale || 1)}%`, background: part[2] },
    })));
}

/**
 * A table that shows its first `limit` items, and more on request. A heading that starts with "#"
 * is over numbers, and one that starts with "~" is over bars.
 */
function table(headings, items, cells, limit = 12) {
  const kinds = headings.map((heading) => ({ "#": ".number", "~": ".wide" })[heading[0]] ?? "");
  const [body, more] = [el("tbody"), button("", () => show(Math.max(100, 4 * limit)))];
  function show(count) {
    for (const item of items.slice(body.rows.length, body.rows.length + count)) {
      body.append(el("tr", {}, cells(item).map((cell, at) => el("td" + kinds[at], {}, cell))));
    }
    more.textContent = `Show more (${whole(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length >= items.length;
  }
  show(limit);
  const heads = headings.map((heading, at) => el("th" + kinds[at], { scope: "col" }, heading.replace(/^[#~]/, "")));
  return el("div.scroll", {}, el("table", {}, el("thead", {}, el("tr", {}, heads)), body), more);
}

/** A listener that runs the action for the key pressed, if there is one. */
function keys(actions) {
  return (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  };
}
