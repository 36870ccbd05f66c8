// A version's prompt, item by item, with who made each.

const placeOf = (item) =>
  [item.stage !== "main" && item.stage, item.section, item.group].filter(Boolean).join(" / ");

/** `marked` stands in for the item's text. */
function wording(item, marked) {
  if (item.drawn) return el("p.absent", item.drawn);
  if (item.text === undefined) return el("p.absent", item.row ? "a train row" : "wording left out");
  return [
    el("p.text", { dir: "auto" }, marked ?? item.text),
    item.answer !== null && el("p.meta", item.row && "train row ", "→ ", answer(item.answer)),
  ];
}

/** A name, or quotes by type. */
function answer(given) {
  if (typeof given !== "object") return words(String(given));
  const quoted = Object.entries(given).flatMap(([type, quotes]) =>
    [quotes].flat().map((quote) => [type, quote]),
  );
  return quoted.length
    ? quoted.map(([type, quote], at) => [at > 0 && "; ", words(type), ": ", words(String(quote))])
    : "nothing";
}

function promptSection() {
  const hasItems = (version) => version.items?.length > 0;
  if (!page.versions.some(hasItems)) return null;
  const start = hasItems(shown) ? page.shown : page.versions.findLastIndex(hasItems);
  const body = el("div");
  const draw = (at) => {
    const { sent, items } = page.versions[at];
    return fill(body, asSent(sent), promptOf(items.map((place) => page.items[place])));
  };
  return section(
    "prompt",
    "Prompt",
    el("div.controls", versionChooser("Version", start, draw, hasItems)),
    draw(start),
  );
}

function asSent(stages) {
  if (stages) return stages.map((stage) => stageAsSent(stage, stages.length > 1));
  return note(
    page.text
      ? "This version cannot be shown as it is sent, since it refers to train rows that are not here."
      : "The prompt as it is sent holds corpus text, so it is left out.",
  );
}

/** In the form that `promptopt show --messages` prints. */
function stageAsSent({ stage, messages, retrieved, schema }, named) {
  const joined = (places) => places.map((at) => page.lines[at]).join("\n");
  const parts = messages.map(([role, content]) => `--- ${role}\n${joined(content)}\n`);
  if (retrieved) {
    const rows = `the ${counted(retrieved, "train row")} most like the text`;
    parts.splice(-1, 0, `--- <${rows}, each as a question and its answer>\n`);
  }
  return [
    el("h3", named ? [words(stage), ", as it is sent"] : "As it is sent"),
    el("pre.sent", { tabindex: 0, dir: "auto" }, parts.join("")),
    copyButton("prompt", parts.join("")),
    folded("the schema that its answers must follow", () => el("pre", joined(schema))),
  ];
}

/** Much of a first version is generated, so it is credited to no one. */
const makerOf = (version) => (version.gate === "initial" ? "initial" : version.proposer);
const CREDITS = { initial: "from the first version", person: "by a person" };

function promptOf(items) {
  const makers = Map.groupBy(items, (item) => makerOf(page.versions[item.origin]));
  const shares = [...makers].map(
    ([maker, made]) => `${whole(made.length)} ${CREDITS[maker] ?? `by the ${maker}`}`,
  );
  const group = ([place, members]) => [el("h4", words(place)), members.map(itemLine)];
  return [
    el("h3", "Item by item"),
    note(
      `${counted(items.length, "item")}: ${shares.join(", ")}. Each is credited to the first version that held it as it now stands.`,
    ),
    [...Map.groupBy(items, placeOf)].map(group),
  ];
}

function itemLine(item) {
  const origin = page.versions[item.origin];
  const why =
    item.origin > 0 &&
    el("p.meta", reasonOf(origin), origin.analyst && [" · ", words(origin.analyst)]);
  return el(
    "div.item",
    el("div", wording(item)),
    el(
      "div",
      el(
        "p.meta",
        el("b", origin.name),
        badge(makerOf(origin)),
        words(item.id),
        item.locked && " · locked",
      ),
      why,
    ),
  );
}
