// Any two versions side by side: their scores, what changed, and the dev rows fixed and broken.

const MOST_COMPARISONS = 4e6;

function compareSection() {
  if (page.versions.length < 2) return null;
  const first = page.headline.dev?.before?.version ?? Math.max(page.shown - 1, 0);
  const chosen = { From: first, To: page.shown === first ? first + 1 : page.shown };
  const body = el("div");
  const draw = () => fill(body, comparison(page.versions[chosen.From], page.versions[chosen.To]));
  const choosers = Object.keys(chosen).map((side) =>
    versionChooser(side, chosen[side], (at) => {
      chosen[side] = at;
      draw();
    }),
  );
  return section("compare", "Compare", el("div.controls", choosers), draw());
}

function comparison(a, b) {
  const dev = comparable(a, b, "dev");
  const moved = (pair) =>
    pair &&
    el(
      "span",
      `${pair[0].split} ${metricName(pair[0].objective)} `,
      el("b", `${figure(pair[0].score)} → ${figure(pair[1].score)}`),
      ` (${signed(pair[1].score - pair[0].score)})`,
      measureOf(pair[1]) && el("small", ` ${measureOf(pair[1])}`),
    );
  return [
    el("p.moved", moved(dev), moved(comparable(a, b, "test"))),
    a.items && b.items ? changes(a, b) : note("Git no longer holds the files of both."),
    dev
      ? changedRows(a, b, ...dev)
      : note("The two have no dev scores from the same model and data, so no rows are compared."),
  ];
}

function comparable(a, b, split) {
  const twin = (score) => a.scores.find(({ basis }) => basis === score.basis);
  const after = b.scores.findLast((score) => score.split === split && twin(score));
  return after && [twin(after), after];
}

function changedRows(a, b, before, after) {
  const column = (name, version, wrong, other) => {
    const also = new Set(other.wrong);
    const numbers = wrong.wrong.filter((number) => !also.has(number));
    const errors = new Map(
      wrong.errors?.map((at) => [page.errors.dev[at].row, page.errors.dev[at]]),
    );
    const draw = (number) =>
      wrong.current
        ? rowCard("dev", number, errors.get(number), { said: version.name })
        : el("p.meta", `dev row ${number}`);
    return el(
      `div.${name}`,
      el("h3", `${counted(numbers.length, "dev row")} ${name}`),
      paged(numbers, draw, 5),
    );
  };
  return [
    el("div.pair", column("fixed", a, before, after), column("broken", b, after, before)),
    spanLegend("dev"),
  ];
}

function changes(a, b) {
  const lines = [...changedItems(a, b), ...changedFiles(a, b)];
  if (!lines.length) return note("Their items and settings are the same.");
  return [
    el(
      "div.change.heads",
      el("b", counted(lines.length, "change")),
      el("b", a.name),
      el("b", b.name),
    ),
    paged(lines, (draw) => draw(), 10),
  ];
}

function change(action, name, place, before, after) {
  return el(
    "div.change",
    el("p.meta", badge(action), words(name), el("br"), words(place)),
    el("div.before", before),
    el("div.after", after),
  );
}

/** Each is drawn only when its page is. */
function changedItems(a, b) {
  const byKey = (version) =>
    new Map(
      version.items.map((at) => page.items[at]).map((item) => [`${item.stage}/${item.id}`, item]),
    );
  const [old, now] = [byKey(a), byKey(b)];
  const shared = (these, those) => [...these.keys()].filter((key) => those.has(key));
  const [, inOrder] = unchanged(shared(old, now), shared(now, old));
  const moved = new Set(shared(now, old).filter((_, at) => !inOrder[at]));
  return [...new Set([...old.keys(), ...now.keys()])].flatMap((key) => {
    const [before, after] = [old.get(key), now.get(key)];
    if (before === after && !moved.has(key)) return [];
    const same = before?.origin === after?.origin && before?.locked === after?.locked;
    const action = !before ? "added" : !after ? "removed" : same ? "moved" : "changed";
    const { id, locked } = after ?? before;
    const place = [...new Set([before, after].filter(Boolean).map(placeOf))].join(" → ");
    return () => {
      const [was, is] = before?.text && after?.text ? differing(before.text, after.text) : [];
      return change(
        action,
        locked ? `${id} · locked` : id,
        place,
        before && wording(before, was),
        after && wording(after, is),
      );
    };
  });
}

function changedFiles(a, b) {
  const paths = [...new Set([...Object.keys(a.files), ...Object.keys(b.files)])];
  return paths
    .filter((path) => a.files[path] !== b.files[path])
    .map((path) => () => {
      const sides = [a, b].map((version) => (page.files[version.files[path]] ?? "").split("\n"));
      const kept = unchanged(...sides);
      const own = sides.map((lines, side) => lines.filter((_, at) => !kept[side][at]).join("\n"));
      return change("changed", path, "", ...own.map((text) => text && el("pre", text)));
    });
}

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

/** Both texts, with the words that only one of them has marked. */
function differing(before, after) {
  const sides = [before, after].map((text) =>
    Array.from(WORDS.segment(text), ({ segment }) => segment),
  );
  const kept = unchanged(...sides);
  return sides.map((parts, side) => {
    const differs = (at) => kept[side][at] === false;
    const bridges = (at) => parts[at] === " " && differs(at - 1) && differs(at + 1);
    return parts.map((part, at) =>
      differs(at) || bridges(at) ? el(side ? "ins" : "del", part) : part,
    );
  });
}

/** For each of two lists, which entries are in their longest common subsequence. */
function unchanged(a, b) {
  const kept = [a.map(() => false), b.map(() => false)];
  if (a.length * b.length > MOST_COMPARISONS)
    return [a.map((x, at) => x === b[at]), b.map((x, at) => x === a[at])];
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      longest[i][j] =
        a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length && j < b.length;) {
    if (a[i] === b[j]) kept[0][i++] = kept[1][j++] = true;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return kept;
}
