// A line chart in SVG, drawn at its real size so that text stays sharp.

import { el, show, svg } from "./dom.js";

const MARGIN = { top: 10, right: 14, bottom: 24, left: 42 };
const MAX_DOTS = 40;

function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return [1, 2, 5, 10].find((factor) => factor * power >= span / count) * power;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step || 0);
}

function verticalTicks(values, count) {
  const low = Math.min(0, ...values);
  const high = Math.max(...values) > low ? Math.max(...values) : low + 1;
  const step = roundStep(high - low, count);
  return multiples(step, Math.floor(low / step) * step, Math.ceil(high / step) * step);
}

const scale = (low, high, from, to) => (value) =>
  Math.round((from + ((value - low) / (high - low)) * (to - from)) * 10) / 10;

export class Chart {
  #box;
  #spec;
  #pointerX;

  constructor(box) {
    this.#box = box;
    const track = (x) => {
      this.#pointerX = x;
      this.#draw();
    };
    box.addEventListener("pointermove", (e) => track(e.clientX - box.getBoundingClientRect().x));
    box.addEventListener("pointerleave", () => track(undefined));
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  // `spec` has `label`, `placeholder`, `domain`, `xSteps` (optional), the formats `xTick`,
  // `xTitle`, `yTick` and `yValue`, and `lines`. A line has `name`, `colour`, `points` as [x, y],
  // and optionally `trend` (more points), `dashed` and `filled`.
  update(spec) {
    this.#spec = spec;
    this.#draw();
  }

  #draw() {
    const spec = this.#spec;
    if (!spec) return;
    const lines = spec.lines.filter((line) => line.points.length);
    if (!lines.length) return show(this.#box, spec.placeholder);

    const { clientWidth: width, clientHeight: height } = this.#box;
    const [low, high] = spec.domain;
    const rough = (high - low) / Math.max(2, width / 64);
    const xStep = spec.xSteps?.find((step) => step >= rough) ?? Math.max(1, roundStep(rough, 1));
    const values = lines.flatMap((line) => line.points.map(([, value]) => value));
    const yTicks = verticalTicks(values, height / 40);
    const x = scale(low, high, MARGIN.left, width - MARGIN.right);
    const y = scale(yTicks[0], yTicks.at(-1), height - MARGIN.bottom, MARGIN.top);

    const grid = yTicks.map((tick) => [
      svg("path", { class: tick ? "grid" : "axis", d: `M${x(low)},${y(tick)}H${x(high)}` }),
      svg("text", { class: "y", x: x(low) - 8, y: y(tick) }, spec.yTick(tick)),
    ]);
    const labels = multiples(xStep, low, high).map((tick) =>
      svg("text", { class: "x", x: x(tick), y: height - 5 }, spec.xTick(tick)),
    );
    const reading = this.#reading(lines, x, y, height);
    const attributes = { width, height, role: "img", "aria-label": spec.label };
    const drawn = lines.map((line) => drawLine(line, x, y));
    show(this.#box, svg("svg", attributes, grid, labels, drawn, reading?.marks), reading?.tip);
  }

  #reading(lines, x, y, height) {
    if (this.#pointerX === undefined) return undefined;
    const distance = ([at]) => Math.abs(x(at) - this.#pointerX);
    const [at] = lines
      .flatMap((line) => line.points)
      .reduce((best, point) => (distance(point) < distance(best) ? point : best));
    const hits = lines.flatMap((line) =>
      line.points.filter((point) => point[0] === at).map(([, value]) => ({ ...line, value })),
    );
    const rule = `M${x(at)},${MARGIN.top}V${height - MARGIN.bottom}`;
    const dots = hits.map((hit) =>
      svg("circle", { "--colour": hit.colour, cx: x(at), cy: y(hit.value), r: 4.5 }),
    );
    const rows = hits.map((hit) => key(hit, this.#spec.yValue(hit.value)));
    const side = x(at) > this.#box.clientWidth / 2 ? "left" : "right";
    const title = el("strong", this.#spec.xTitle(at));
    return {
      marks: [svg("path", { class: "axis", d: rule }), dots],
      tip: el(`div.tip.${side}`, { "--x": `${x(at)}px` }, title, el("ul", rows)),
    };
  }
}

function drawLine({ points, trend, colour, dashed, filled }, x, y) {
  const path = (list) => `M${list.map(([at, value]) => `${x(at)},${y(value)}`).join("L")}`;
  const floor = `V${y(0)}H${x(points[0][0])}Z`;
  const sparse = !trend && !filled && points.length <= MAX_DOTS;
  const dotted = sparse ? points : (trend ?? points).slice(-1);
  return svg(
    "g",
    { "--colour": colour },
    filled && svg("path", { class: "area", d: path(points) + floor }),
    trend && svg("path", { class: "line raw", d: path(points) }),
    svg("path", { class: dashed ? "line dashed" : "line", d: path(trend ?? points) }),
    dotted.map(([at, value]) => svg("circle", { cx: x(at), cy: y(value), r: 3.5 })),
  );
}

// One row of a legend or a tip.
export function key({ name, colour, dashed }, value) {
  const swatch = colour && el(dashed ? "i.swatch.hollow" : "i.swatch", { "--colour": colour });
  return el("li", swatch, el("span", name), el("b", value));
}
