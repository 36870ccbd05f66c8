// Axes and marks that the charts share.

/** Round ticks that cover the values. `least` is the smallest step. */
function ticksFor(values, least = 0) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const rough = Math.max((high - low) / 8, least) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= rough);
  const first = Math.floor(low / step + 1e-9);
  const count = Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1;
  return Array.from({ length: count }, (_, at) => +((first + at) * step).toPrecision(12));
}

/** Scores end at 1, so an axis for perfect ones reaches down and not up. */
const scoreTicks = (scores) => ticksFor([...scores, Math.min(scores[0], 0.99)], 0.01);

const scale = (ticks, from, to) => (value) =>
  from + ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (to - from);

/** A plot of scores with its grid. `below` leaves room between it and its x axis. */
function scorePlot({ xTicks, xFormat, xTitle, scores, yTitle, below = 0, height = 330 }) {
  const [width, left, top, bottom] = [1000, 64, 16, height - 46];
  const yTicks = scoreTicks(scores);
  const x = scale(xTicks, left + 12, width - 36);
  const y = scale(yTicks, bottom - below, top);
  const text = (name, attributes, content) => svg(`text.${name}`, attributes, content);
  const node = svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `${yTitle} by ${xTitle}` },
    yTicks.map((tick) => [
      svg("line.grid", { x1: left, x2: width - 24, y1: y(tick), y2: y(tick) }),
      text("end", { x: left - 8, y: y(tick) + 4 }, tick.toFixed(2)),
    ]),
    svg("line.axis", { x1: left, x2: width - 24, y1: bottom, y2: bottom }),
    xTicks.map((tick) => text("middle", { x: x(tick), y: bottom + 18 }, xFormat(tick))),
    text("middle.title", { x: (left + width) / 2, y: height - 6 }, xTitle),
    text(
      "middle.title",
      { transform: `translate(12 ${(top + bottom - below) / 2}) rotate(-90)` },
      yTitle,
    ),
  );
  return { node, x, y, bottom, add: (...marks) => node.append(svg("g", marks)) };
}

const SHAPES = {
  dot: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  diamond: "M0-7L7 0L0 7L-7 0Z",
  cross: "M-4-4L4 4M-4 4L4-4",
  tick: "M0-6V6",
};

function mark(shape, look, x, y) {
  return svg(`path.mark.${shape}.${look}`, { d: SHAPES[shape], transform: `translate(${x} ${y})` });
}

/** Each entry is a shape, its look and its meaning. */
function legend(...entries) {
  const key = ([shape, look, meaning]) =>
    el(
      "span",
      svg("svg", { viewBox: "-9 -9 18 18", "aria-hidden": true }, mark(shape, look, 0, 0)),
      meaning,
    );
  return el("div.legend", entries.filter(Boolean).map(key));
}
