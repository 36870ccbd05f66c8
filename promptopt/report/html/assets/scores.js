// The headline, dev beside test, and a cascade's curve.

const SPLITS = ["dev", "cv", "test"].filter((split) => page.headline[split]);
const MAIN = page.headline[SPLITS.at(-1)];

const nameOf = (score) => page.versions[score.version].name;

function headline() {
  const [main, dev] = [MAIN, page.headline.dev];
  const other = dev && dev.after.model !== main.after.model;
  const onDev = other && [" on test, and ", words(dev.after.model), " on dev"];
  const model = page.asks_model && main && ["Model ", words(main.after.model), onDev, ". "];
  const about = [model, `Version ${shown.hash.slice(0, 8)}. Report made on ${page.made}.`];
  return el(
    "header",
    el("h1", words(page.task), " ", el("span", shown.name)),
    main && el("p.result", resultSentence(main)),
    el("p.about", about),
    el(
      "div.cards",
      main && scoreCard(main),
      main?.before && gainCard(main),
      dev && dev !== main && scoreCard(dev),
      searchCard(),
    ),
    privacyNote(),
    page.missing.length > 0 &&
      el(
        "aside",
        { id: "missing" },
        el("h3", "Not on record"),
        el(
          "ul",
          page.missing.map((text) => el("li", withCode(text))),
        ),
      ),
  );
}

function card(title, value, ...lines) {
  return el(
    "div.card",
    el("h3", title),
    el("strong", value),
    lines.map((line) => line && el("p", line)),
  );
}

function scoreCard({ after }) {
  const failed = after.failed > 0 && `, ${whole(after.failed)} failed`;
  return card(
    `${after.split} ${metricName(after.objective)}`,
    figure(after.score),
    `95%: ${between(after.interval)}`,
    [counted(after.rows, "row"), failed, after.split !== "test" && "; optimistic"],
  );
}

function gainCard({ before, after, gain }) {
  return card(
    `${after.split} gain over ${nameOf(before)}`,
    signed(after.score - before.score),
    gain ? `95%, paired: ${between(gain, signed)}` : "no interval on record",
    gain && gain[0] <= 0 && gain[1] >= 0 ? "which may be chance" : `from ${figure(before.score)}`,
  );
}

function searchCard() {
  const { candidates, accepted, calls, cost } = page.search;
  if (!candidates) return null;
  const price = cost === null ? "cost unknown" : cost ? dollars(cost) : "no charge";
  return card(
    "candidates accepted",
    `${whole(accepted)} of ${whole(candidates)}`,
    `${counted(calls, "call")} in all`,
    price,
  );
}

function privacyNote() {
  if (!page.text)
    return note("Corpus text is left out of this file, with the wording drawn from it.");
  const holds = ["dev", "test"].filter((split) => Object.keys(page.rows[split]).length);
  if (!holds.length)
    return el("p.caution", "This file may hold train text, where the prompts show it.");
  return el(
    "p.caution",
    `This file holds corpus text. A prompt edited with its ${holds.join(" or ")} rows in mind has an inflated score.`,
  );
}

function scoresSection() {
  if (!SPLITS.length) return null;
  const { dev, test } = page.looks;
  const looks =
    dev + test > 0 &&
    ` In this workspace, dev has scored ${counted(dev, "prompt")} and test ${test ? whole(test) : "none"}.`;
  return section(
    "scores",
    "Scores",
    note(
      "Dev makes the choices, so its score is optimistic. Test plays no part in them. Bars are 95% bootstrap intervals over rows.",
      looks,
      page.headline.cv &&
        " The cv score is cross-validated over dev and train, with each train row hidden from its own prompt. Those rows made the choices too.",
    ),
    el("div.pair", intervalsChart(), metricsTable()),
    SPLITS.map(failureNote),
    SPLITS.map(breakdowns),
  );
}

/** The objective and the official metric of the same name part only over failed rows. */
function failureNote(split) {
  const { objective, score, metrics, failed } = page.headline[split].after;
  if (figure(metrics[objective] ?? score) === figure(score)) return null;
  return note(
    `On ${split}, the table's ${metricName(objective)} is ${figure(metrics[objective])} and the score is ${figure(score)}. `,
    `That is because ${counted(failed, "row")} failed. The table takes a failure for no prediction, as official scorers do. `,
    "The score always counts it as an error, so that failing never pays.",
  );
}

function intervalsChart() {
  const ends = (split) => [page.headline[split].before, page.headline[split].after];
  const scores = SPLITS.flatMap(ends).filter(Boolean);
  const lines = scores.map((score) => ({
    name: `${score.split} ${nameOf(score)}`,
    value: score.score,
    interval: score.interval,
    shape: score.split === "test" ? "diamond" : "dot",
    look: score.split === "test" ? "test" : "dev",
    hollow: score.version !== page.shown,
  }));
  return intervalPlot(lines, {
    ticks: scoreTicks(scores.flatMap((score) => [...score.interval, score.score])),
    format: figure,
    tickFormat: (tick) => tick.toFixed(2),
    title: metricName(scores.at(-1).objective),
  });
}

const withInterval = (value, interval) => [
  figure(value),
  interval && el("small", ` ${between(interval)}`),
];

function metricsTable() {
  const scores = SPLITS.map((split) => page.headline[split].after);
  const line = (name) => [
    metricName(name),
    ...scores.map((s) => withInterval(s.metrics[name], s.intervals?.[name])),
  ];
  return table(
    [shown.name, ...SPLITS.map((split) => `#${split}`)],
    Object.keys(scores[0].metrics).map(line),
  );
}

function breakdowns(split) {
  const { by_label: labels, by_column: column } = page.headline[split].after;
  const breakdown = (by, groups, intervals) => {
    const names = Object.keys(groups[0][1]);
    const cell = (group, name, value) =>
      ["rows", "support"].includes(name)
        ? whole(value)
        : withInterval(value, intervals?.[group][name]);
    const line = ([group, values]) => [
      words(group || "not stated"),
      ...names.map((n) => cell(group, n, values[n])),
    ];
    return folded(`${split} by ${by}`, () =>
      table([by, ...names.map((n) => `#${metricName(n)}`)], groups.map(line)),
    );
  };
  return [
    labels?.length > 1 && breakdown("label", labels),
    column && breakdown(column.column, Object.entries(column.groups), column.intervals),
  ];
}

function cascadeSection() {
  return page.cascades.length > 0 && section("cascade", "Cascade", page.cascades.map(cascade));
}

function cascade({ name, send, objective, curve, used }) {
  const title = page.cascades.length > 1 && el("h3", name);
  const metric = `dev ${metricName(objective)}`;
  const result =
    used &&
    `As fitted, the LLM gets ${percent(used.share)} of dev, and ${metric} is ${figure(used.score)}. `;
  if (!curve)
    return [
      title,
      note(
        "The route is not trained with its present settings. `promptopt train` draws this curve.",
      ),
    ];
  if (!curve.length)
    return [
      title,
      note(
        result,
        `A route with “send: ${send}” has no curve. \`promptopt ablate\` scores its alternatives.`,
      ),
    ];
  const points = used ? [...curve, used] : curve;
  const plot = plotArea({
    xTicks: ticksFor(
      points.map((point) => point.share),
      0.01,
    ),
    xFormat: percent,
    xTitle: "share of rows that the LLM gets",
    yTicks: scoreTicks(points.map((point) => point.score)),
    yTitle: metric,
    height: 290,
  });
  const place = (point) => [plot.x(point.share), plot.y(point.score)];
  const titled = (point, shape, look) =>
    svg(
      "g",
      mark(shape, look, ...place(point)),
      svg("title", `${percent(point.share)}: ${figure(point.score)}`),
    );
  plot.add(
    svg("polyline.path", { points: curve.map(place).join(" ") }),
    curve.map((p) => titled(p, "dot", "dev")),
  );
  if (used) plot.add(titled(used, "diamond", "used"));
  const lines = curve.map((point) => [percent(point.share), figure(point.score)]);
  return [
    title,
    note(
      result,
      "The curve is from the route's last fit. Rows in a language that train lacks always go to the LLM, outside this share.",
    ),
    legend(["dot", "dev", "least sure rows first"], used && ["diamond", "used", "as fitted"]),
    plot.node,
    folded("the curve's points", () => table(["#LLM share", `#${metric}`], lines)),
  ];
}
