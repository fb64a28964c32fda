// The top of the page: what the run is doing, how far it has come, and which stage holds it up.

import { bytes, count, duration, el, find, latency, show, sum, whole } from "./dom.js";

const fullStep = (run) => run.start_step + Math.floor(run.delivered / run.groups_per_step);
const command = (text) => el("code.command", text);
const words = (text) => text ?? "The details need the token.";

function trainerAdvice(run) {
  const full = fullStep(run);
  const step = run.version >= 0 && full < run.max_steps ? run.version + 1 : full;
  return [
    `It has yet to announce the weights of step ${whole(step)}. rollq.trl and rollq.prime_rl do so `,
    "by themselves. A loop of your own calls feed.load_weights or feed.announce, or sends ",
    command(`HSET ${run.policy_key} version ${step}`),
  ];
}

const BOTTLENECKS = {
  trainer: " The trainer sets the pace.",
  stragglers: " Slow groups set the pace: no more may start until they end.",
  servers: " The inference servers are full, and set the pace.",
  service: " A service sets the pace: tools, scorers or hosts are behind.",
  workers: " The workers set the pace: add some, or raise their -c.",
  cap: " max_inflight_rollouts sets the pace.",
};

// Gives a tone, a headline and what to know or do.
function stateOf({ run, role, wait, trouble, pool, running, bottleneck }) {
  if (wait === "redis") return ["bad", "Waiting for Redis", words(trouble)];
  if (run.state === "failed") return ["bad", "The run has failed", words(run.reason)];
  if (run.state === "complete") {
    return ["good", "The run is complete", `${count(run.delivered, "group")} delivered.`];
  }
  if (role === "standby") {
    return ["idle", "Standing by", "Another broker holds the run, and knows its workers."];
  }
  if (role === "starting") return ["idle", "Starting", "The broker is claiming the run."];
  if (wait === "trainer") return ["wait", "Waiting for the trainer", trainerAdvice(run)];
  if (wait === "inference") return ["bad", "Waiting for inference", words(trouble)];
  if (wait === "service") return ["bad", "Waiting for a service", words(trouble)];
  if (wait === "workers") {
    return ["wait", "Waiting for workers", ["Start one with ", command(pool.join_command)]];
  }
  const next = fullStep(run) + 1;
  return [
    "good",
    next > run.max_steps ? "Finishing" : `Generating step ${whole(next)}`,
    `${count(running, "rollout")} in flight on ${count(pool.count, "worker")}.` +
      (BOTTLENECKS[bottleneck] ?? ""),
  ];
}

export function showState(tone, headline, detail) {
  show(find("#state"), el(`h2.headline.${tone}`, headline), el("p", detail));
}

function showProgress({ run, seconds_left, wait }) {
  const steps = run.max_steps - run.start_step;
  const delivered = steps ? Math.min(1, run.delivered / run.groups_per_step / steps) : 1;
  const trained = run.paced ? Math.max(0, run.version - run.start_step) / steps : delivered;
  const timed = wait === "nothing" && seconds_left > 0;
  const left = timed && ` · about ${duration(seconds_left)} left`;
  show(
    find("#position"),
    el("div.step", el("b", whole(fullStep(run))), ` of ${count(run.max_steps, "step")}`),
    el("p", `${Math.floor(delivered * 100)}% delivered`, left),
  );
  const title = run.paced ? "Solid: trained. Pale: delivered." : "Delivered";
  show(find("#progress"), el("div.bar", { title, "--delivered": delivered, "--trained": trained }));
}

function workerStage({ pool, running, ready }) {
  const load = `${whole(running)} running, ${whole(ready)} ready`;
  return ["workers", "Workers", whole(pool.count), "connected", load];
}

function inferenceStage({ pool: { endpoints }, totals }) {
  const known = endpoints.some((e) => e.reports);
  const up = endpoints.filter((e) => e.down < e.reports).length;
  const answers = sum(endpoints, (e) => e.answers);
  const ms = sum(endpoints, (e) => e.latency_ms * e.answers) / answers;
  const retries = totals?.retries ?? 0;
  return [
    "inference",
    "Inference",
    known ? `${up} of ${endpoints.length}` : whole(endpoints.length),
    known ? "up" : "configured",
    [answers && `${latency(ms)} a reply, `, `${whole(retries)} retried`],
  ];
}

function redisStage({ run }) {
  const lost = run.lost_writes && `, ${count(run.lost_writes, "write")} lost`;
  const delivered = [`${count(run.delivered, "group")} delivered`, lost];
  return ["redis", "Redis", bytes(run.stream_bytes), "held", delivered];
}

function trainerStage({ run }) {
  if (!run.paced) return ["trainer", "Trainer", "None", "", "The run is not paced"];
  const rewinds = run.generation && `, after ${count(run.generation, "rewind")}`;
  if (run.version < 0) return ["trainer", "Trainer", "None", "announced", ["Awaited", rewinds]];
  const behind = `${count(fullStep(run) - run.version, "step")} to train on`;
  return ["trainer", "Trainer", `v${run.version}`, "announced", [behind, rewinds]];
}

export function showOverview(status) {
  const [tone, headline, detail] = stateOf(status);
  document.title = `${status.run.name} · ${headline} · rollq`;
  show(find("#run-name"), status.run.name);
  show(find("#model"), status.run.model);
  find("#unlock").hidden = status.access === "granted";
  showState(tone, headline, detail);
  showProgress(status);
  const stages = [workerStage, inferenceStage, redisStage, trainerStage].map((describe) => {
    const [wait, name, value, unit, note] = describe(status);
    const awaited = wait === status.wait;
    return el(
      awaited ? `li.awaited.${tone}` : "li",
      el("h3", name, awaited && el("span.badge", "awaited")),
      el("div", el("b", value), ` ${unit}`),
      el("p", note),
    );
  });
  show(find("#stages"), stages);
}
