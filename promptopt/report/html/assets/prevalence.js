// The latest result of `prevalence`: each label's share, overall and by group.

const MOST_BARS = 24;

const shareOf = ({ share, interval }) =>
  `${share === null ? "unknown" : percent(share)} (95% CI ${between(interval, percent)})`;
const groupName = (group) =>
  Object.values(group.values)
    .map((value) => value || "not stated")
    .join(", ");

function prevalenceSection() {
  const found = page.prevalence;
  if (!found) return null;
  return section(
    "prevalence",
    "Prevalence",
    note(
      `In ${counted(found.rows, "row")}`,
      found.version && ` labelled by v${found.version}`,
      `, corrected with ${counted(found.basis_rows, `${found.basis} row`)} on ${found.made}.`,
    ),
    found.assumptions.map((text) => el("p.caution", "Assumed: ", words(text))),
    legend(["diamond", "test", "corrected, with 95% interval"], ["tick", "lost", "raw count"]),
    shares("label", found.estimates.map((estimate) => [estimate.label, estimate])),
    found.groups.length > 0 && groupShares(found),
  );
}

function groupShares({ by, groups, estimates, positive }) {
  const [body, columns] = [el("div"), Object.keys(by)];
  const dated = columns.length === 1 && by[columns[0]] && groups.length > 2;
  function draw(at) {
    const entries = groups.map((group) => [groupName(group), group.estimates[at]]);
    const title = columns.join(", ");
    return fill(
      body,
      dated
        ? [trend(entries, title), folded("its figures", () => sharesTable(title, entries))]
        : shares(title, entries),
    );
  }
  const labels = estimates.map(({ label }, at) => [at, label]);
  const start = labels.find(([, label]) => label === positive)?.[0] ?? 0;
  return [
    el("h3", "By ", words(columns.join(" and "))),
    el("div.controls", chooser("Label", labels, start, draw)),
    draw(start),
  ];
}

function shares(title, entries) {
  const lines = entries.slice(0, MOST_BARS).map(([name, { share, interval, raw }]) => ({
    name,
    value: share,
    interval,
    beside: raw,
    shape: "diamond",
    look: "test",
  }));
  const ticks = ticksFor([0, ...lines.flatMap((line) => [...line.interval, line.beside ?? 0])], 1e-4, 5);
  const chart = intervalPlot(lines, { ticks, format: percent, title: "share of rows" });
  return el("div.pair", chart, sharesTable(title, entries));
}

function sharesTable(title, entries) {
  const or = (share) => (share === null ? "–" : percent(share));
  return table(
    [title, "#count", "#raw", "#corrected"],
    entries.map(([name, { count, raw, share, interval }]) => [
      words(name),
      whole(count),
      or(raw),
      [or(share), el("small", ` ${between(interval, percent)}`)],
    ]),
  );
}

/** Shares over time. Each name is a year, month or day in ISO form. */
function trend(entries, title) {
  const points = entries.filter(([name]) => !isNaN(Date.parse(name)));
  const names = new Map(points.map(([name]) => [Date.parse(name), name]));
  const every = Math.ceil(points.length / (chartWidth() / 110));
  const plot = plotArea({
    xTicks: [...names.keys()].filter((_, at) => at % every === 0),
    xRange: [...names.keys()],
    xFormat: (time) => names.get(time),
    xTitle: title,
    yTicks: ticksFor([0, ...points.flatMap(([, e]) => [...e.interval, e.raw ?? 0])], 1e-4),
    yFormat: percent,
    yTitle: "share of rows",
  });
  for (const [name, estimate] of points) {
    const [x, [y1, y2]] = [plot.x(Date.parse(name)), estimate.interval.map(plot.y)];
    plot.add(
      svg("line.interval.test", { x1: x, x2: x, y1, y2 }),
      estimate.raw !== null && mark("dash", "lost", x, plot.y(estimate.raw)),
      estimate.share !== null && mark("diamond", "test", x, plot.y(estimate.share)),
      svg("title", `${name}: ${shareOf(estimate)}`),
    );
  }
  return plot.node;
}
