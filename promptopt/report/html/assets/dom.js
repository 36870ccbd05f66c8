// The page's contents, and the few ways in which anything is put on it. A string only ever
// becomes a text node or an attribute's value.

const page = JSON.parse(document.getElementById("contents").textContent);
const shown = page.versions[page.shown];

/** `el("p.note", {title}, ...children)`. The attributes are optional, and empty children vanish. */
function el(name, ...parts) {
  return build((tag) => document.createElement(tag), name, parts);
}

function svg(name, ...parts) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, parts);
}

function build(create, name, parts) {
  const [tag, ...classes] = name.split(".");
  const node = create(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(
    parts[0]?.constructor === Object ? parts.shift() : {},
  )) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (isSomething(value)) node.setAttribute(key, value);
  }
  return fill(node, parts);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (isSomething(child)) node.append(child);
  return node;
}

const isSomething = (value) => ![null, undefined, false, ""].includes(value);

/** Someone else's words, in their own direction, which cannot disturb the line around them. */
const words = (text, language) => el("bdi", { lang: language }, text);

const figure = (value) => (isSomething(value) ? value.toFixed(3) : "–");
const signed = (value) => `${value < 0 ? "−" : "+"}${figure(Math.abs(value))}`;
const between = ([low, high], format = figure) => `${format(low)} to ${format(high)}`;
const whole = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${+(share * 100).toFixed(share < 0.01 ? 2 : 1)}%`;
const dollars = (value) => `$${value.toLocaleString("en", { maximumFractionDigits: 4 })}`;
const spaced = (name) => name.replaceAll("_", " ");
const metricName = (name) =>
  spaced(name)
    .replace(/\bf(?=\d)/, "F")
    .replace("acc at ", "acc@")
    .replace("/", ", mean by ");

const lastScore = (version, split) => version.scores.findLast((score) => score.split === split);
const reasonOf = (made) => (made.reason === null ? leftOut("reason") : words(made.reason));
const leftOut = (what) => el("span.absent", `${what} left out`);
const note = (...text) =>
  el(
    "p.note",
    text.map((part) => part && withCode(part)),
  );
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", part) : part));
const badge = (name) => el("span.badge", { "data-name": name }, spaced(name));

function section(id, title, ...children) {
  return el("section", { id }, el("h2", title), children);
}

/** A header that starts with # heads a column of numbers. */
function table(headers, lines) {
  const cell = (tag, at, content) => el(headers[at][0] === "#" ? `${tag}.number` : tag, content);
  const head = el(
    "tr",
    headers.map((header, at) => cell("th", at, header.replace(/^#/, ""))),
  );
  const body = lines.map((line) =>
    el(
      "tr",
      line.map((content, at) => cell("td", at, content)),
    ),
  );
  return el("div.scrolls", el("table", el("thead", head), el("tbody", body)));
}

/** Its contents are made when it is first opened. */
function folded(title, make) {
  const open = () => box.childElementCount === 1 && box.append(make());
  const box = el("details", { toggle: open }, el("summary", title));
  return box;
}

/** Says for a moment whether the text was copied. */
function copyButton(what, text) {
  const status = el("span.meta", { role: "status" });
  const say = (outcome) => () => {
    fill(status, outcome);
    setTimeout(() => fill(status), 3000);
  };
  const copy = async () => navigator.clipboard.writeText(text);
  const click = () => copy().then(say("Copied"), say("The browser refused. Select it by hand."));
  return el("div.controls", el("button.copy", { click }, `Copy the ${what}`), status);
}

/** `options` are pairs of a value and its name. */
function chooser(label, options, chosen, choose) {
  const list = options.map(([, name]) => el("option", name));
  const change = () => choose(options[select.selectedIndex][0]);
  const select = el("select", { name: label, change }, list);
  select.selectedIndex = options.findIndex(([value]) => value === chosen);
  return el("label", el("span", label), select);
}

function versionChooser(label, chosen, choose, fits = () => true) {
  const names = page.versions.map((version) => version.name);
  const options = page.versions.flatMap((version, at) => {
    const twice = names.indexOf(version.name) !== names.lastIndexOf(version.name);
    return fits(version)
      ? [[at, twice ? `${version.name} ${version.hash.slice(0, 8)}` : version.name]]
      : [];
  });
  return chooser(label, options, chosen, choose);
}

/** Draws one page of a list at a time, so that a long list costs no more than a short one. */
function paged(list, draw, size = 20) {
  const box = el("div.paged");
  function show(start) {
    const end = Math.min(start + size, list.length);
    const turn = (name, to) => {
      const beyond = to < 0 || to >= list.length;
      const click = () => {
        if (beyond) return;
        show(to);
        box.querySelector(`[name=${name}]`).focus({ preventScroll: true });
        if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
      };
      // A button that is truly disabled would drop the keyboard's focus.
      return el("button", { name, click, "aria-disabled": beyond }, name);
    };
    const place = el("span", `${whole(start + 1)} to ${whole(end)} of ${whole(list.length)}`);
    const pager = el("div.pager", turn("Previous", start - size), place, turn("Next", end));
    return fill(
      box,
      list.slice(start, end).map((entry) => draw(entry)),
      list.length > size && pager,
    );
  }
  return show(0);
}
