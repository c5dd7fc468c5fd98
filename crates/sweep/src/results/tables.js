// Sorts and filters the tables of a sweep's page. A cell only ever becomes a text node.
"use strict";

const TESTS = {
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b,
  "=": (a, b) => a === b, "==": (a, b) => a === b, "!=": (a, b) => a !== b,
};
const NATURAL = new Intl.Collator("en", { numeric: true });

/** Undoes `datum` in html_table.rs. */
function cellOf(datum) {
  if (Array.isArray(datum)) return { text: datum[0], number: datum[1] };
  return { text: String(datum), number: typeof datum === "number" ? datum : undefined };
}

/** The test of a row for one term of a filter: a word that any cell holds, or a comparison. */
function testOf(term, names) {
  const [, name, sign, value] = term.match(/^([^<>=!]+)(<=|>=|==|!=|<|>|=)(.*)$/) ?? [];
  if (!sign) return (row) => row.some(({ text }) => text.toLowerCase().includes(term.toLowerCase()));
  const at = names.indexOf(name);
  if (at < 0) throw new Error(`This table has no column ${name}.`);
  if (!value) return () => true;
  const number = Number(value);
  return ({ [at]: cell }) => {
    if (cell.number !== undefined && !Number.isNaN(number)) return TESTS[sign](cell.number, number);
    return sign.match(/[<>]/) ? false : TESTS[sign](cell.text, value);
  };
}

/** Empty cells come last in either direction. */
function compare(a, b, direction) {
  if (!a.text || !b.text) return Boolean(b.text) - Boolean(a.text);
  const areNumbers = a.number !== undefined && b.number !== undefined;
  return direction * (areNumbers ? a.number - b.number : NATURAL.compare(a.text, b.text));
}

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function enliven(table) {
  const rows = JSON.parse(table.dataset.rows).map((row) => row.map(cellOf));
  if (rows.length < 2) return;
  const [heads, [body]] = [[...table.tHead.rows[0].cells], table.tBodies];
  const names = heads.map((head) => head.textContent);
  const classes = [...body.rows[0].cells].map((cell) => cell.className);
  const last = rows[0].findLastIndex((cell) => cell.number !== undefined);
  const example = last < 0 ? "" : `, or comparisons such as ${names[last]} <= ${rows[0][last].text}`;
  const input = make("input", { type: "search", ariaLabel: "Filter the rows", placeholder: `Filter: words${example}`, oninput: draw });
  const status = make("span", { role: "status" });

  function draw() {
    let kept = [];
    try {
      const terms = input.value.replace(/\s*([<>=!]+)\s*/g, "$1").split(/\s+/).filter(Boolean);
      const tests = terms.map((term) => testOf(term, names));
      kept = rows.filter((row) => tests.every((test) => test(row)));
      const cut = kept.length > table.dataset.shown ? `; the first ${table.dataset.shown} are shown` : "";
      status.textContent = `${kept.length} of ${rows.length} rows${cut}`;
    } catch (error) {
      status.textContent = error.message;
    }
    const line = (row) => make("tr", {}, ...row.map(({ text }, at) => make("td", { className: classes[at] }, text)));
    body.replaceChildren(...kept.slice(0, table.dataset.shown).map(line));
  }

  heads.forEach((head, at) => {
    head.replaceChildren(make("button", { type: "button" }, names[at]));
    head.onclick = () => {
      const direction = head.ariaSort === "ascending" ? -1 : 1;
      heads.forEach((other) => (other.ariaSort = null));
      head.ariaSort = direction > 0 ? "ascending" : "descending";
      rows.sort((a, b) => compare(a[at], b[at], direction));
      draw();
    };
  });
  table.parentNode.before(make("div", { className: "filter" }, input, status));
  draw();
}

document.querySelectorAll("table[data-rows]").forEach(enliven);
