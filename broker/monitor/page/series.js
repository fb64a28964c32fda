// The findings, and a chart of any one figure by step.

import { get } from "./api.js";
import { Chart, key } from "./chart.js";
import { compact, el, empty, envColour, exact, find, show, whole } from "./dom.js";

const POLL_MS = 2000;

const chart = new Chart(find("#series .chart"));
const choice = find("#series select");
let rows = [];
let status;
let askedAt = 0;

function findingItem({ env, kind, finding, text }) {
  const badge = el("span.badge.wait", finding.replaceAll("_", " "));
  return el("li", el("div", badge, el("span.name", `${env} (${kind})`)), el("p", text));
}

function lineOf({ env, kind }, figure) {
  const own = rows.filter((row) => row.env === env && row.kind === kind && figure in row.means);
  // An amendment can leave one name with the rows of several sources.
  own.sort((a, b) => a.step - b.step);
  return {
    name: kind === "train" ? env : `${env} (${kind})`,
    colour: envColour(status, env),
    dashed: kind !== "train",
    points: own.map(({ step, means }) => [step, means[figure]]),
  };
}

function draw() {
  const names = [...new Set(rows.flatMap((row) => Object.keys(row.means)))].sort();
  const figure = choice.value || "correctness";
  if (document.activeElement !== choice) {
    show(choice, names.map((name) => el("option", { value: name }, name)));
    choice.value = figure;
  }
  const lines = status.curves.map((curve) => lineOf(curve, figure)).filter((l) => l.points.length);
  const first = status.run.start_step;
  chart.update({
    label: `${figure} by step`,
    placeholder: empty("No figures yet", "They start with the first scored group."),
    lines,
    domain: [first, Math.max(first + 5, ...rows.map((row) => row.step))],
    xTick: whole,
    xTitle: (step) => `Step ${whole(step)}`,
    yTick: compact,
    yValue: exact,
  });
  show(find("#series .legend"), lines.map((line) => key(line, exact(line.points.at(-1)[1]))));
  show(find("#series .note"), "mean by step");
}

export async function showSeries(latest) {
  status = latest;
  find("#findings").hidden = !status.findings.length;
  show(find("#findings .rows"), el("ul.failures", status.findings.map(findingItem)));
  if (Date.now() - askedAt >= POLL_MS) {
    askedAt = Date.now();
    rows = (await get("series")).body ?? rows;
  }
  draw();
}

choice.addEventListener("change", draw);
