// The dev score through the search, with every candidate's verdict.

const AXES = {
  calls: { title: "model calls", of: (step) => step.calls, format: whole, least: 1 },
  cost: { title: "cost", of: (step) => step.cost, format: dollars },
  order: {
    title: "versions and candidates, in order",
    of: (_, at) => at + 1,
    format: whole,
    least: 1,
  },
};

const VERDICTS = {
  rejected: "Rejected",
  refused: "Refused by a check",
  declined: "Declined in review",
};

const ALL_SCORES = page.versions.flatMap((v) => v.scores).filter(({ split }) => split !== "cv");
const MIXED_SCORES =
  new Set(ALL_SCORES.map(({ objective, model, current }) => [objective, model, current].join()))
    .size > 1;

const versionOf = (step) => page.versions[step.version];
const devOf = (step) => versionOf(step) && lastScore(versionOf(step), "dev");
const testOf = (step) => versionOf(step) && lastScore(versionOf(step), "test");

function trajectorySection() {
  const losers = page.steps.filter((step) => !versionOf(step));
  const scored = page.steps.filter(devOf).length;
  return section(
    "trajectory",
    "Trajectory",
    scored > 0 && scored + losers.length > 1
      ? [trajectory(), folded(counted(page.versions.length, "version"), versionsTable)]
      : versionsTable(),
    losers.length > 0 &&
      page.cascades.length > 0 &&
      note(
        "Candidates are judged with more rows sent to the LLM than the cascade sends in use, so the dev scores in their verdicts differ from those of the versions.",
      ),
    losers.length > 0 &&
      folded(`${counted(losers.length, "candidate")} not accepted`, () => paged(losers, describe)),
  );
}

function trajectory() {
  const last = page.steps.at(-1);
  const axes = Object.keys(AXES).filter((name) => name === "order" || last[name] > 0);
  const [chart, detail] = [el("div"), el("div.detail", { "aria-live": "polite" })];
  const point = (step) => fill(detail, describe(step));
  const draw = (name) => fill(chart, trajectoryChart(AXES[name], point));
  const losers = page.steps.filter((step) => !versionOf(step));
  const keys = legend(
    ["dot", "dev", "version on dev, with 95% band"],
    page.steps.some(testOf) && ["diamond", "test", "on test"],
    losers.some((step) => step.dev !== null) && ["cross", "lost", "not accepted"],
    losers.some((step) => step.dev === null) && ["tick", "lost", "dropped before a full dev pass"],
  );
  draw(axes[0]);
  point(page.steps.find((step) => step.version === page.shown));
  const against =
    axes.length > 1 &&
    chooser(
      "Against",
      axes.map((name) => [name, name]),
      axes[0],
      draw,
    );
  return [el("div.controls.spread", keys, against), chart, detail];
}

function trajectoryChart(axis, point) {
  const steps = page.steps.map((step, at) => ({ step, along: axis.of(step, at) }));
  const intervals = page.steps.flatMap((step) => [devOf(step), testOf(step)]).filter(Boolean);
  const plot = plotArea({
    xTicks: ticksFor(
      steps.map(({ along }) => along),
      axis.least,
    ),
    xFormat: axis.format,
    xTitle: axis.title,
    yTicks: scoreTicks([
      ...intervals.flatMap((score) => [...score.interval, score.score]),
      ...page.steps.filter((step) => !versionOf(step) && step.dev !== null).map((step) => step.dev),
    ]),
    yTitle: metricName(intervals.at(-1).objective),
    below: 24,
  });
  const placed = steps.map(({ step, along }) => ({ step, x: plot.x(along) }));
  const scored = placed.filter(({ step }) => devOf(step));
  const choose = steppable(plot.node, point);
  const pointer = (step, x, y, ...marks) =>
    svg(
      "g.point",
      { "data-step": page.steps.indexOf(step), mouseenter: () => choose(page.steps.indexOf(step)) },
      svg("circle.target", { cx: x, cy: y, r: 9 }),
      marks,
    );
  plot.add(
    scored.map((from, at) => stair(plot, from, scored[at + 1] ?? { x: placed.at(-1).x + 12 })),
  );
  for (const { step, x } of placed.filter(({ step }) => !versionOf(step))) {
    const [shape, y] = step.dev === null ? ["tick", plot.bottom - 10] : ["cross", plot.y(step.dev)];
    plot.add(pointer(step, x, y, mark(shape, "lost", x, y)));
  }
  for (const { step, x: own } of placed.filter(({ step }) => testOf(step))) {
    const x = devOf(step) ? own + 12 : own; // Beside its dev score, which it would hide.
    const [y, y1, y2] = [testOf(step).score, ...testOf(step).interval].map(plot.y);
    plot.add(
      svg("line.interval.test", { x1: x, x2: x, y1, y2 }),
      pointer(step, x, y, mark("diamond", "test", x, y)),
    );
  }
  const [crowded, labels] = [scored.length > 50, []];
  let labelled = Infinity;
  for (const { step, x } of scored.toReversed()) {
    const y = plot.y(devOf(step).score);
    plot.add(pointer(step, x, y, mark("dot", crowded ? "dev.small" : "dev", x, y)));
    if (labelled - x > (crowded ? 120 : 24)) {
      labels.push(svg("text.end.strong", { x: x - 3, y: y - 9 }, versionOf(step).name));
      labelled = x;
    }
  }
  plot.add(labels);
  return plot.node;
}

/** The chart is one stop for Tab, and the arrow keys then go through its steps. */
function steppable(chart, point) {
  let chosen = page.steps.findIndex((step) => step.version === page.shown);
  function choose(at) {
    chosen = Math.max(0, Math.min(at, page.steps.length - 1));
    for (const node of chart.querySelectorAll(".point"))
      node.classList.toggle("chosen", +node.dataset.step === chosen);
    point(page.steps[chosen]);
  }
  chart.tabIndex = 0;
  chart.ariaLabel += ". The arrow keys go through its points";
  chart.addEventListener("focus", () => choose(chosen));
  chart.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!by) return;
    event.preventDefault();
    choose(chosen + by);
  });
  return choose;
}

/** A score stands until the next version's. Scores from another model or other data are not joined. */
function stair(plot, from, to) {
  const [score, next] = [devOf(from.step), to.step && devOf(to.step)];
  const [low, high] = score.interval.map(plot.y);
  const rise = next?.basis === score.basis ? `V${plot.y(next.score)}` : "";
  return [
    svg("rect.band", { x: from.x, width: to.x - from.x, y: high, height: low - high }),
    svg("path.path", { d: `M${from.x} ${plot.y(score.score)}H${to.x}${rise}` }),
  ];
}

/** A loser's own reason promises a gain, so the verdict on it comes first. */
function describe(step) {
  const version = versionOf(step);
  const made = version ?? step;
  const facts = [
    step.strategy && spaced(step.strategy),
    version && (step.why || version.gate),
    version?.gain && `on dev alone, ${between(version.gain, signed)} (95%, paired)`,
    step.verdict &&
      `decided after ${counted(step.calls, "call")}${step.cost ? ` and ${dollars(step.cost)}` : ""}`,
  ];
  const proposal = [badge(made.proposer), reasonOf(made)];
  const verdict = VERDICTS[step.verdict] ?? "Accepted on another branch";
  return el(
    "article.step",
    version
      ? el("p", el("b", version.name), proposal)
      : [
          el("p", el("b", verdict), step.why && [": ", words(step.why)]),
          el("p.meta", "Proposed by ", proposal),
        ],
    el("p.meta", facts.filter(Boolean).join(" · ")),
    step.edits?.map((item) => wording(item)),
  );
}

/** What a score was measured with, if the page holds scores that were measured otherwise. */
function measureOf(score) {
  if (!MIXED_SCORES) return null;
  const rows = !score.current && ALL_SCORES.some((other) => other.current);
  return `${metricName(score.objective)}, ${score.model}${rows ? ", on earlier rows or gold" : ""}`;
}

function versionsTable() {
  const score = (version, split) => {
    const own = version.scores.filter((score) => score.split === split).toReversed();
    const line = (score) => [
      el("p", withInterval(score.score, score.interval)),
      measureOf(score) && el("p.meta", measureOf(score)),
    ];
    return own.length ? own.map(line) : figure(null);
  };
  const line = (version) => [
    el("b", { title: `${version.hash.slice(0, 8)}, ${version.created}` }, version.name),
    score(version, "dev"),
    score(version, "test"),
    badge(version.proposer),
    version.gate,
    reasonOf(version),
  ];
  return table(
    ["version", "#dev", "#test", "by", "gate", "why"],
    page.versions.toReversed().map(line),
  );
}
