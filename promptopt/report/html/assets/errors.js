// The error browser.

const MOST_CHOICES = 300;
const PATTERNS = 6;

/** The values that one mistake has in each filter. */
const FACETS = {
  Category: (mistake) => [mistake.category],
  Type: (mistake) => [...new Set([mistake.gold, mistake.predicted])],
  Language: (_, row) => [row.language],
  Stage: (_, __, error) => [error.stage],
};

const withErrors = (version, split) =>
  version.scores.findLast((score) => score.split === split && score.errors);

function errorsSection() {
  const splits = ["dev", "test"].filter((split) =>
    page.versions.some((version) => withErrors(version, split)),
  );
  if (!splits.length) return null;
  const [versions, body] = [el("span.facets"), el("div")];
  const filters = { search: "" };
  let chosen = page.shown;
  function open(split) {
    const fits = (version) => withErrors(version, split);
    function browse(at) {
      chosen = at;
      fill(body, browser(split, fits(page.versions[at]), filters));
    }
    browse(fits(page.versions[chosen]) ? chosen : page.versions.findLastIndex(fits));
    fill(versions, versionChooser("Version", chosen, browse, fits));
  }
  open(splits[0]);
  const options = splits.map((split) => [split, split]);
  const splitChooser = splits.length > 1 && chooser("Split", options, splits[0], open);
  return section("errors", "Errors", el("div.controls", versions, splitChooser), body);
}

/** `filters` outlives the browser, so that another version is seen through the same ones. */
function browser(split, score, filters) {
  const entries = score.errors.map((at) => entryOf(page.errors[split][at], split));
  const [controls, results] = [el("div.controls"), el("div")];
  // With two classes every mistake involves both, so no choice of Type would leave any row out.
  const answered = entries.filter(({ mistakes }) => mistakes[0]?.category !== "unusable");
  const narrows = (facet, among = facet === "Type" ? answered : entries) =>
    tally(among, facet, {}).some(([, rows]) => rows < among.length);
  const offered = Object.keys(FACETS).filter((facet) => narrows(facet) || filters[facet]);
  function draw(focused) {
    const term = searchTerm(filters.search);
    const holds = (entry) => (entry.plain ??= searchable(entry.text).text).includes(term);
    const searched = term ? entries.filter(holds) : entries;
    const found = searched.filter((entry) =>
      entry.mistakes.some((mistake) => passes(mistake, filters)),
    );
    fill(
      facets,
      offered.map((facet) => facetChooser(facet, searched, filters, draw)),
    );
    if (focused) facets.querySelector(`[name=${focused}]`).focus();
    const all = `${whole(entries.length)} of ${counted(score.rows, `${split} row`)} ${entries.length === 1 ? "is" : "are"} wrong`;
    fill(
      results,
      el(
        "div.controls.spread",
        el(
          "p.count",
          { role: "status" },
          all,
          found.length < entries.length && `, and the filters leave ${whole(found.length)}`,
        ),
        keys,
      ),
      patterns(
        found.flatMap((entry) => entry.mistakes.filter((mistake) => passes(mistake, filters))),
      ),
      paged(found, ({ error }) => rowCard(split, error.row, error, { term }), 10),
    );
  }
  const input = (event) => {
    filters.search = event.target.value;
    draw();
  };
  const [facets, keys] = [el("span.facets"), spanLegend(split)];
  const search = el("input", {
    type: "search",
    name: "Search",
    value: filters.search,
    dir: "auto",
    input,
  });
  fill(controls, facets, page.text && el("label", el("span", "Search"), search));
  draw();
  return [controls, results];
}

function entryOf(error, split) {
  const row = page.rows[split][error.row];
  const mistakes = mistakesOf(error);
  for (const mistake of mistakes) {
    for (const facet in FACETS) mistake[facet] = FACETS[facet](mistake, row, error).filter(Boolean);
    mistake.pattern = JSON.stringify([mistake.category, mistake.gold, mistake.predicted]);
  }
  return { error, text: row.text ?? "", mistakes };
}

/** The commonest kinds of mistake, as bars. */
function patterns(mistakes) {
  const groups = [...Map.groupBy(mistakes, (mistake) => mistake.pattern).values()].sort(
    (a, b) => b.length - a.length,
  );
  const bar = ({ 0: { category, gold, predicted }, length }) => {
    const labels = [...new Set([gold, predicted])]
      .filter(Boolean)
      .map((label, at) => [at > 0 && " taken for ", words(label)]);
    return el(
      "li",
      el("span", badge(category), labels),
      el("progress", { value: length, max: groups[0].length }),
      whole(length),
    );
  };
  return groups.length > 1 && el("ul.patterns", groups.slice(0, PATTERNS).map(bar));
}

/** One and the same mistake must pass them all: a boundary error in a drug, not one of each. */
function passes(mistake, filters) {
  return Object.keys(FACETS).every(
    (facet) => !filters[facet] || mistake[facet].includes(filters[facet]),
  );
}

/** How many rows each value of a facet would leave, the commonest first. */
function tally(entries, facet, filters) {
  const [counts, others] = [new Map(), { ...filters, [facet]: "" }];
  for (const { mistakes } of entries) {
    const values = new Set(
      mistakes.flatMap((mistake) => (passes(mistake, others) ? mistake[facet] : [])),
    );
    for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function facetChooser(facet, entries, filters, draw) {
  const chosen = filters[facet] ?? "";
  const counts = tally(entries, facet, filters).filter(
    ([value], at) => at < MOST_CHOICES || value === chosen,
  );
  if (chosen && !counts.some(([value]) => value === chosen)) counts.push([chosen, 0]);
  const options = counts.map(([value, count]) => [
    value,
    `${facet === "Category" ? spaced(value) : value} (${whole(count)})`,
  ]);
  return chooser(facet, [["", "all"], ...options], chosen, (value) => {
    filters[facet] = value;
    draw(facet);
  });
}
