// The result in a sentence, and a methods paragraph to copy into a paper.

const SPLIT_NAMES = { train: "training", dev: "development", cv: "cross-validated", test: "test" };
const LIST = new Intl.ListFormat("en-GB");

const withCI = (score) => `${figure(score.score)} (95% CI ${between(score.interval)})`;

function resultSentence({ before, after, gain }) {
  const metric = `${{ dev: "Dev", cv: "Cross-validated", test: "Test" }[after.split]} ${metricName(after.objective)}`;
  const caveat = after.split === "test" ? "" : " Those rows guided the choices, so this is optimistic.";
  if (!before) return `${metric} is ${withCI(after)}.${caveat}`;
  const [from, to] = [figure(before.score), figure(after.score)];
  if (from === to) return `${metric} stayed at ${to}.${caveat}`;
  const moved = `${metric} ${after.score > before.score ? "rose" : "fell"} from ${from} to ${to}`;
  if (caveat) return `${moved}.${caveat}`;
  if (!gain) return `${moved}; no interval is on record for that change.`;
  return `${moved}; that is ${gain[0] > 0 || gain[1] < 0 ? "" : "not "}beyond chance.`;
}

function methodsSection() {
  if (!MAIN) return null;
  const text = [dataSentence(), searchSentence(), ...scoreSentences(MAIN), prevalenceSentence()]
    .filter(Boolean)
    .join(" ");
  return section("methods", "Methods", el("p.methods", text), copyButton("paragraph", text));
}

function dataSentence() {
  const { model } = MAIN.after;
  const by = page.asks_model ? `prompting ${model}` : "a trained model";
  const sizes = Object.entries(page.sizes).map(([s, rows]) => `${whole(rows)} ${SPLIT_NAMES[s]}`);
  return (
    `Texts were labelled by ${by}, using promptopt ${page.release} ` +
    `(task ${page.task}, version ${shown.name}, hash ${shown.hash.slice(0, 8)}).` +
    (sizes.length ? ` The labelled data comprised ${LIST.format(sizes)} texts.` : "")
  );
}

function searchSentence() {
  const { candidates, accepted, complete } = page.search;
  const versions = `${shown.name} is the last of ${counted(page.shown + 1, "version")}`;
  if (!candidates) return page.shown > 0 && `${versions}.`;
  return (
    `${complete ? "" : "At least "}${counted(candidates, "candidate prompt")} ` +
    `${candidates === 1 ? "was" : "were"} tried and ${whole(accepted)} accepted, ` +
    "without reference to test data."
  );
}

function scoreSentences({ before, after, gain }) {
  const failed = after.failed > 0 && `, counting ${counted(after.failed, "failed answer")} as wrong`;
  const on = `On the ${whole(after.rows)} ${SPLIT_NAMES[after.split]} texts`;
  const change = gain && `, a difference of ${signed(after.score - before.score)}`;
  return [
    `${on}, ${metricName(after.objective)} was ${withCI(after)}${failed || ""}.`,
    before &&
      `${nameOf(before)} scored ${figure(before.score)}` +
        (gain ? `${change} (95% CI ${between(gain, signed)}).` : "."),
    `Intervals are from a bootstrap over texts${gain ? ", paired for the difference" : ""}.`,
    after.split !== "test"
      ? "These texts guided the choice of prompt, so the score is optimistic."
      : page.looks.test > 0 && `In all, ${counted(page.looks.test, "prompt")} had been scored on them.`,
  ];
}

function prevalenceSentence() {
  const found = page.prevalence;
  if (!found || (found.version && `v${found.version}` !== shown.name)) return null;
  const main = found.estimates.filter(({ label }) => label === found.positive);
  const listed = (main.length ? main : found.estimates.slice(0, 3)).map(
    (estimate) => `${shareOf(estimate)} for “${estimate.label}”`,
  );
  const method =
    found.basis === "checked"
      ? `prediction-powered inference from a random sample of ${whole(found.basis_rows)} checked texts`
      : `the Rogan–Gladen correction, assuming the error rates of the ${SPLIT_NAMES[found.basis]} texts`;
  return [
    `Among ${whole(found.rows)} texts, prevalence was ${LIST.format(listed)}, estimated by ${method}.`,
    ...found.assumptions.map((text) => `Assumed: ${text}`),
  ].join(" ");
}
