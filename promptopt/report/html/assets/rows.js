// One row of dev or test, with its gold and what a version said of it.

const CONTEXT = 160;
const LONGEST = 600;
const MISTAKES_SHOWN = 8;

const mistakesOf = (error) =>
  error.mistakes.map(([category, gold, predicted, goldPhrase, predictedPhrase]) => ({
    category,
    gold,
    predicted,
    goldPhrase,
    predictedPhrase,
  }));

/** `error` is absent where the prediction is not on record. */
function rowCard(split, number, error, { said = "predicted", term = "" } = {}) {
  const row = page.rows[split][number];
  const facts = [
    `${split} row ${whole(number)}`,
    row.where,
    row.language,
    manyStages && error?.stage && `decided by ${error.stage}`,
  ];
  const verdict = error
    ? mistakeList(error, row, said)
    : el(
        "p.meta",
        row.label && ["gold ", words(row.label), " · "],
        "the prediction is not on record",
      );
  return el(
    "article.row",
    el(
      "p.meta",
      facts.filter(Boolean).map((fact, at) => [at > 0 && " · ", words(fact)]),
    ),
    row.text !== undefined && markedText(row, error, term),
    verdict,
  );
}

const manyStages =
  new Set(
    Object.values(page.errors)
      .flat()
      .map((error) => error.stage),
  ).size > 1;

function mistakeList(error, row, said) {
  const side = (look, name, label, phrase) =>
    (label || phrase) &&
    el(
      "span.side",
      el("small", name),
      " ",
      phrase && [el(`mark.${look}`, words(phrase, row.language)), " "],
      el("b", words(label)),
    );
  const lines = (mistakes) =>
    el(
      "ul.mistakes",
      mistakes.map((m) =>
        el(
          "li",
          badge(m.category),
          side("gold", "gold", m.gold, m.goldPhrase),
          side("predicted", said, m.predicted, m.predictedPhrase),
          m.category === "unusable" && words(error.fault),
        ),
      ),
    );
  const all = mistakesOf(error);
  const rest = all.slice(MISTAKES_SHOWN);
  return [
    lines(all.slice(0, MISTAKES_SHOWN)),
    rest.length > 0 && folded(`${whole(rest.length)} more`, () => lines(rest)),
  ];
}

/** Of a long text, only the parts around the errors, until the whole is asked for. */
function markedText(row, error, term) {
  const letters = Array.from(row.text); // Offsets count code points.
  const pieces = piecesOf(letters.length, row, error, matches(row.text, term));
  const text = el("p.text", { dir: "auto", lang: row.language, tabindex: -1 });
  const draw = (ranges) =>
    fill(
      text,
      ranges.map(([from, to]) => [
        from > 0 && "… ",
        pieces
          .filter((piece) => piece.start < to && from < piece.end)
          .map(({ start, end, look, title }) => {
            const part = letters.slice(Math.max(start, from), Math.min(end, to)).join("");
            return look ? el(`mark.${look}`, { title }, part) : part;
          }),
        to < letters.length && " …\n",
      ]),
    );
  if (letters.length <= LONGEST) return draw([[0, letters.length]]);
  const click = () => {
    draw([[0, letters.length]]);
    text.focus({ preventScroll: true });
    button.remove();
  };
  const button = el("button.plain", { click }, `Show all ${whole(letters.length)} characters`);
  return [draw(excerpts(pieces)), button];
}

function excerpts(pieces) {
  const ranges = [];
  const found = pieces.filter(({ look }) => look.endsWith("found"));
  const wrong = pieces.filter(({ look }) => look && look !== "agreed");
  for (const { start, end } of (found.length ? found : wrong).slice(0, MISTAKES_SHOWN)) {
    if (ranges.at(-1)?.[1] >= start - CONTEXT) ranges.at(-1)[1] = end + CONTEXT;
    else ranges.push([start - CONTEXT, end + CONTEXT]);
  }
  return ranges.length ? ranges : [[0, LONGEST]];
}

/** The text cut at every span's ends, since gold and predicted spans may overlap in any way. */
function piecesOf(length, row, error, found) {
  const [gold, predicted] = [row.spans, error?.spans ?? []];
  const mention = row.mention ? [row.mention] : [];
  const ends = [...gold, ...predicted, ...mention, ...found].flatMap(([start, end]) => [start, end]);
  const cuts = [...new Set([0, length, ...ends])].sort((a, b) => a - b);
  const [inGold, inPredicted] = [gold, predicted].map((spans) => new Set(spans.map(String)));
  return cuts.slice(1).map((end, at) => {
    const start = cuts[at];
    const over = (spans) => spans.filter((span) => span[0] <= start && end <= span[1]);
    const [wanted, given] = [over(gold), over(predicted)];
    const wrong = [
      wanted.some((s) => !inPredicted.has(String(s))) && "gold",
      given.some((s) => !inGold.has(String(s))) && "predicted",
    ];
    const own =
      wrong.filter(Boolean).join(".") ||
      (wanted.length && "agreed") ||
      (over(mention).length && "mention");
    const look = [own, over(found).length && "found"].filter(Boolean).join(".");
    const title = [
      ...wanted.map((span) => `gold: ${span[2]}`),
      ...given.map((span) => `predicted: ${span[2]}`),
    ].join("\n");
    return { start, end, look, title };
  });
}

function spanLegend(split) {
  const marked =
    Object.values(page.rows[split]).some((row) => row.spans?.length) ||
    page.errors[split].some((error) => error.spans?.length);
  const looks = {
    gold: "gold",
    predicted: "predicted",
    "gold.predicted": "both, but not alike",
    agreed: "right",
  };
  return (
    marked &&
    el(
      "div.legend",
      Object.entries(looks).map(([look, meaning]) => el(`mark.${look}`, meaning)),
    )
  );
}
