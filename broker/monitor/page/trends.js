// The three charts: reward in training, reward in evaluation, and throughput.

import { Chart, key } from "./chart.js";
import { compact, duration, empty, envColour, find, score, show, sum, whole } from "./dom.js";

const POINTS_PER_SMOOTHING = 12;
const RATE_WINDOW_SAMPLES = 10;

const charts = Object.fromEntries(
  ["training-reward", "evaluation-reward", "throughput"].map((id) => [
    id,
    new Chart(find(`#${id} .chart`)),
  ]),
);

// A centred moving mean, weighted by rollouts.
function trendOf(points) {
  const reach = Math.min(8, Math.floor(points.length / POINTS_PER_SMOOTHING));
  if (!reach) return undefined;
  return points.map(([, step], i) => {
    const near = points.slice(Math.max(0, i - reach), i + reach + 1);
    return [step, sum(near, ([, , mean, n]) => mean * n) / sum(near, ([, , , n]) => n)];
  });
}

function rewardLine(status, { env, kind, points }) {
  return {
    name: kind === "val" ? `${env} (validation)` : env,
    colour: envColour(status, env),
    dashed: kind === "val",
    points: points.map(([, step, mean]) => [step, mean]),
    trend: kind === "train" ? trendOf(points) : undefined,
  };
}

function showRewards(id, status, curves, placeholder) {
  const lines = curves.map((curve) => rewardLine(status, curve));
  const first = status.run.start_step;
  const last = Math.max(first + 5, ...status.curves.map(({ points }) => points.at(-1)?.[1] ?? 0));
  charts[id].update({
    label: "Mean reward by step",
    placeholder: status.caught_up ? placeholder : empty("Reading the run's history"),
    lines,
    domain: [first, last],
    xTick: whole,
    xTitle: (step) => `Step ${whole(step)}`,
    yTick: compact,
    yValue: score,
  });
  const latest = ({ trend, points }) => points.length > 0 && score((trend ?? points).at(-1)[1]);
  show(find(`#${id} .legend`), lines.map((line) => key(line, latest(line))));
  const note = lines.some((line) => line.trend) ? "mean by step, and its trend" : "mean by step";
  show(find(`#${id} .note`), status.caught_up ? note : "catching up");
}

function showThroughput({ samples, totals }) {
  const rates = samples.slice(1).map(([age, rollouts, tokens], i) => {
    const [oldAge, oldRollouts, oldTokens] = samples[Math.max(0, i + 1 - RATE_WINDOW_SAMPLES)];
    const perSecond = (change) => Math.max(0, change * 1000) / Math.max(1, oldAge - age);
    return {
      at: (samples.at(-1)[0] - age) / 1000,
      rollouts: perSecond(rollouts - oldRollouts),
      tokens: perSecond(tokens - oldTokens),
    };
  });
  const line = { name: "rollouts/s", colour: "var(--accent)", filled: true };
  const busy = rates.some((rate) => rate.rollouts > 0);
  charts.throughput.update({
    label: "Scored rollouts a second, over the last ten minutes",
    placeholder: empty("Nothing scored lately", "This shows the last ten minutes."),
    lines: [{ ...line, points: busy ? rates.map((rate) => [rate.at, rate.rollouts]) : [] }],
    domain: [Math.min(-30, rates[0]?.at ?? 0), 0],
    xSteps: [10, 20, 30, 60, 120, 180, 300],
    xTick: (at) => (at ? `−${at % 60 ? `${-at} s` : `${-at / 60} min`}` : "now"),
    xTitle: (at) => (at ? `${duration(-at)} ago` : "Now"),
    yTick: compact,
    yValue: compact,
  });
  show(
    find("#throughput .legend"),
    key({ name: "Output tokens/s" }, compact(rates.at(-1)?.tokens ?? 0)),
    key({ name: "Output so far" }, compact(totals?.output_tokens ?? 0)),
  );
}

export function showTrends(status) {
  const training = status.curves.filter((curve) => curve.kind === "train");
  const held = status.curves.filter((curve) => curve.kind !== "train");
  const noGroups = empty("No rewards yet", "A curve starts with the first scored group.");
  const noRounds = held.length
    ? empty("No evaluation yet", "Each round adds a point.")
    : empty("No evaluations", "The run file has no [eval] or [val] table.");
  showRewards("training-reward", status, training, noGroups);
  showRewards("evaluation-reward", status, held, noRounds);
  showThroughput(status);
}
