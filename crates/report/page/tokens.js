// Generated text, and what each of its tokens cost.

/** The overview's tiles. */
function tokenFigures(generated) {
  if (!generated?.tokens.length) return [];
  return [
    ["First token", seconds(generated.seconds_to_first_token), `after a prompt of ${plural(generated.prompt_tokens, "token")}`],
    generated.tokens_per_second > 0 && ["Tokens a second", rough(generated.tokens_per_second), `limited by ${generated.limit}`],
  ];
}

/** The rate of each token after the first, against its context. */
function ratePlot(later) {
  const points = later.map((token) => [token.context, 1 / token.seconds]);
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const across = { ...linearAxis("tokens of context", last), ticks: roundTicks(first, last, 8),
    part: (value) => (value - first) / (last - first || 1) };
  const top = 1.1 * most(points.map(([, rate]) => rate));
  const up = { ...linearAxis("tokens a second", top), label: rough, ticks: roundTicks(0, 1000 * top, 8).map((at) => at / 1000) };
  return plot("Tokens a second", across, up, (pen) => [
    pen.line(points, seriesColour(0)),
    points.length <= 128 && points.map((point) => pen.dot(...point, seriesColour(0), `${rough(point[1])} at a context of ${point[0]}`, 3)),
  ]);
}

function tokenCards(run) {
  const generated = run.record.generate;
  if (!generated) return null;
  const { tokens, operators } = generated;
  const later = tokens.slice(1);
  const text = card("Text", "Generated text", null,
    el("p.generated", {}, el("span.prompt", { title: "The prompt" }, generated.prompt), generated.text),
    note(`The weights take ${bytes(generated.weight_bytes)}, and the keys and values ${bytes(generated.cache_bytes)}.`));
  if (tokens.length === 0) return text;
  const key = () => legend(classParts({}, run).map(([name, , colour]) => [name, colour]));
  const lastCycles = tokens.at(-1).total_cycles;
  const longest = most((later.length ? later : tokens).map((token) => token.total_cycles));
  return [
    later.length ? el("div.pair", {}, text, card(null, "Speed as the context grows", null, ratePlot(later))) : text,
    card("Tokens", "Tokens", key(),
      table(["Token", "#Context", "#Time", "~", "#DDR", "#Energy", "Limit"], tokens, (token) => [
        el("code", {}, JSON.stringify(token.text)), whole(token.context), seconds(token.seconds),
        bar(classParts(token.cycles, run), Math.max(longest, token.total_cycles)), bytes(token.ddr_bytes), joules(token.joules), token.limit,
      ], 16),
      note("The first token's figures include the whole prompt, and its bar is shortened to fit.")),
    card("Operators", "The last token by operator", key(),
      table(["Operator", "Format", "#Layers", "#Share", "~", "#DDR"], operators, (own) => [
        own.operator, own.format, whole(own.layers), percent(own.total_cycles, lastCycles),
        bar(classParts(own.cycles, run), lastCycles), bytes(own.ddr_bytes),
      ], 8)),
  ];
}
