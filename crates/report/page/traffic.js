// The roofline, and traffic by link and DMA engine.

function trafficCards(run) {
  const cards = [rooflineCard(run), linksCard(run)].filter(Boolean);
  return cards.length > 1 ? el("div.pair", {}, cards) : cards[0];
}

function rooflineCard(run) {
  const roof = run.profile?.roofline;
  if (!roof) return null;
  const { unit, operations, peak } = roof;
  const levels = roof.levels.filter((level) => level.bytes > 0 && level.peak > 0);
  if (!operations || !levels.length) {
    const lack = operations ? "moved no data that is counted" : `did no ${unit}`;
    return card("Roofline", "Roofline", null, note(`This run ${lack}, so it has no place under a roofline.`));
  }
  const rate = operations / run.profile.total;
  const across = logAxis(`${unit} a byte`, levels.flatMap((level) => [operations / level.bytes, peak / level.peak / 3, (3 * peak) / level.peak]));
  const up = logAxis(`${unit} a cycle`, [rate, peak, peak / 30]);
  const ceiling = (level) => Math.min(peak, (level.peak * operations) / level.bytes);
  const lowest = largestFirst(levels, (level) => -ceiling(level))[0];
  const picture = plot("The roofline", across, up, (pen) => [
    pen.level(peak, `peak: ${whole(peak)} ${unit} a cycle`),
    levels.map((level, at) => {
      const start = Math.max(across.low, up.low / level.peak);
      const intensity = operations / level.bytes;
      // A slope stays in sight where the next lies on it.
      const isDashed = levels[at - 1]?.peak === level.peak;
      return [
        pen.line([[start, start * level.peak], [peak / level.peak, peak]], seriesColour(at), isDashed),
        pen.dot(intensity, rate, seriesColour(at), `${level.name}: ${rough(intensity)} ${unit} a byte, ${rough(rate)} a cycle`, 6),
      ];
    }),
  ]);
  return card("Roofline", "Roofline", legend(levels.map((level, at) => [level.name, seriesColour(at)])), picture,
    note(`The run, one dot for each memory, does ${rough(rate)} ${unit} a cycle: ${percent(rate, ceiling(lowest))} of its lowest roof, `,
      ceiling(lowest) < peak ? `which the bandwidth of ${lowest.name} sets.` : "which is the arithmetic peak."));
}

function linksCard(run) {
  if (!run.profile) return null;
  const { cores, engines, total } = run.profile;
  if (!run.links.length && !engines.length) return null;
  const load = (item, colour) => [bytes(item.bytes), percent(item.busy, total), bar([["busy cycles", item.busy, colour]], total)];
  const busiest = (items) => largestFirst(items, (item) => item.busy);
  return card("Traffic", "Traffic", null,
    run.links.length > 0 && table(["Link", "Network", "#Data", "#Busy", "~"], busiest(run.links), (link) =>
      [link.from === link.to ? `within ${link.to}` : `${link.from} → ${link.to}`, link.network, ...load(link, "var(--link)")], 6),
    engines.length > 0 && table(["DMA engine", "#Transfers", "#Data", "#Busy", "~"], busiest(engines), (engine) =>
      [[cores[engine.core]?.name, engine.name].filter(Boolean).join(", "), whole(engine.transfers), ...load(engine, "var(--dma)")], 4));
}
