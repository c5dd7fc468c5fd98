// Plots with two axes, as SVG.

/** About `count` round values from `low` to `high`, each a whole number. */
function roundTicks(low, high, count) {
  const unit = 10 ** Math.floor(Math.log10(Math.max((high - low) / count, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((step) => (high - low) / step <= count);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function linearAxis(title, high) {
  return { title, high, low: 0, part: (value) => value / high, ticks: roundTicks(0, high, 8), label: whole };
}

/** An axis over the powers of ten that hold the positive `values`. */
function logAxis(title, values) {
  const powers = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  if (!powers.length) powers.push(0);
  const first = Math.floor(Math.min(...powers) - 0.1);
  const last = Math.ceil(Math.max(...powers) + 0.1);
  return {
    title,
    low: 10 ** first,
    high: 10 ** last,
    part: (value) => clamp((Math.log10(value) - first) / (last - first), 0, 1),
    ticks: roundTicks(first, last, 7).map((power) => 10 ** power),
    label: (value) => (first < -3 || last > 4 ? value.toExponential(0).replace("+", "") : rough(value)),
  };
}

/** `draw` gets a pen, and returns the marks that it makes. */
function plot(label, across, up, draw) {
  const [left, right, top, bottom] = [64, 536, 12, 276];
  const x = (value) => left + (right - left) * across.part(value);
  const y = (value) => bottom - (bottom - top) * up.part(value);
  const text = (words, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, words);
  const path = (points) => "M" + points.map(([a, b]) => `${x(a)} ${y(b)}`).join("L");
  const pen = {
    line: (points, colour, isDashed) =>
      svg("path.line", { d: path(points), style: { color: colour }, "stroke-dasharray": isDashed ? "9 9" : null }),
    level: (value, name) =>
      [svg("path.mark", { d: `M${left} ${y(value)}H${right}` }), text(name, right, y(value) - 6, "end")],
    dot: (a, b, colour, tip, r = 5) =>
      svg("circle.dot", { cx: x(a), cy: y(b), r, style: { color: colour } }, svg("title", {}, tip)),
  };
  return svg("svg.plot", { viewBox: "0 0 560 316", role: "img", "aria-label": label },
    across.ticks.map((at) =>
      [svg("path.grid", { d: `M${x(at)} ${top}V${bottom}` }), text(across.label(at), x(at), bottom + 16)]),
    up.ticks.map((at) =>
      [svg("path.grid", { d: `M${left} ${y(at)}H${right}` }), text(up.label(at), left - 6, y(at) + 4, "end")]),
    text(across.title, (left + right) / 2, bottom + 35),
    svg("g", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, text(up.title, 0, 0)),
    draw(pen));
}

const seriesColour = (at) => ["var(--compute)", "var(--stall)", "var(--dma)", "var(--wait)"][at % 4];
