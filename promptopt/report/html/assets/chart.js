// Axes and marks that the charts share.

/** Charts are drawn to fit the window, so that a phone shows the whole of each. */
const chartWidth = () => Math.max(280, Math.min(1000, innerWidth - 32));

/** Round ticks that cover the values, in about `most` steps. `least` is the smallest step. */
function ticksFor(values, least = 0, most = chartWidth() < 600 ? 4 : 8) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const rough = Math.max((high - low) / most, least) || 1;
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

/** A plot with its grid. `below` leaves room between it and its x axis. */
function plotArea(options) {
  const { xTicks, xFormat, xTitle, yTicks, yTitle } = options;
  const { xRange = xTicks, yFormat = (tick) => tick.toFixed(2), below = 0, height = 330 } = options;
  const [width, left, top, bottom] = [chartWidth(), 64, 22, height - 46];
  const x = scale(xRange, left + 12, width - 36);
  const y = scale(yTicks, bottom - below, top);
  const text = (name, attributes, content) => svg(`text.${name}`, attributes, content);
  const node = svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `${yTitle} by ${xTitle}` },
    yTicks.map((tick) => [
      svg("line.grid", { x1: left, x2: width - 24, y1: y(tick), y2: y(tick) }),
      text("end", { x: left - 8, y: y(tick) + 4 }, yFormat(tick)),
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

/** One line for each value and its interval. A line's `beside` is a second value, as a tick. */
function intervalPlot(lines, { ticks, format, tickFormat = format, title }) {
  const width = Math.min(500, chartWidth());
  const [x, bottom] = [scale(ticks, 104, width - 24), 42 * lines.length + 14];
  const draw = ({ name, value, interval, beside, shape, look, hollow }, at) => {
    const [y, [low, high]] = [32 + 42 * at, interval.map(x)];
    return svg(
      hollow ? "g.earlier" : "g",
      svg("text.strong", { x: 0, y: y + 4 }, name.replace(/^(.{13}).{2,}$/su, "$1…")),
      svg(`line.interval.${look}`, { x1: low, x2: high, y1: y, y2: y }),
      isSomething(beside) && mark("tick", "lost", x(beside), y),
      isSomething(value) && [
        mark(shape, look, x(value), y),
        svg("text.middle.strong", { x: x(value), y: y - 11 }, format(value)),
      ],
      svg("title", `${name}, 95%: ${between(interval, format)}`),
    );
  };
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${bottom + 42}`, role: "img", "aria-label": `${title}, with intervals` },
    ticks.map((tick) => [
      svg("line.grid", { x1: x(tick), x2: x(tick), y1: 4, y2: bottom }),
      svg("text.middle", { x: x(tick), y: bottom + 16 }, tickFormat(tick)),
    ]),
    lines.map(draw),
    svg("text.middle.title", { x: (80 + width) / 2, y: bottom + 36 }, title),
  );
}

const SHAPES = {
  dot: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  diamond: "M0-7L7 0L0 7L-7 0Z",
  cross: "M-4-4L4 4M-4 4L4-4",
  tick: "M0-6V6",
  dash: "M-6 0H6",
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
