// The lists: workers, endpoints, recent groups and recent failures.

import {
  count, el, empty, envColour, find, latency, meter, score, show, sum, timeOfDay, whole,
} from "./dom.js";

// A heading that begins with "#" is of a column of numbers.
export function table(headings, rows) {
  const cells = headings.map((h) => (h[0] === "#" ? el("th.number", h.slice(1)) : el("th", h)));
  return el("table", el("thead", el("tr", cells)), el("tbody", rows));
}

const nameCell = (tone, name, title) => el("td.name", { title }, el(`i.dot.${tone}`), name);

function workerRow({ name, load, credit, trouble, text }) {
  const problem = trouble && `no ${trouble === "redis" ? "Redis" : trouble}`;
  const note = problem ? el("span.badge.bad", problem) : !credit && el("span.badge", "no credit");
  return el(
    "tr",
    nameCell(problem ? "bad" : credit ? "good" : "idle", name, text || name),
    el("td.gauge", note || meter(load / credit)),
    el("td.number", whole(load), el("span.faint", ` / ${whole(credit)}`)),
  );
}

function showWorkers({ pool, role }) {
  const workers = pool.workers.toSorted((a, b) => a.name.localeCompare(b.name));
  const none = empty("No workers", role === "serving" && "They appear here as they join.");
  const shown = workers.length < pool.count ? `${workers.length} of ${whole(pool.count)}, ` : "";
  show(find("#workers .note"), pool.count && `${shown}room for ${count(pool.capacity, "rollout")}`);
  show(
    find("#workers .rows"),
    workers.length ? table(["Name", "", "#Rollouts"], workers.map(workerRow)) : none,
  );
}

function serverWords(server) {
  if (!server) return "It gives no metrics, so its limit follows its replies.";
  const cache = `KV cache ${Math.round(100 * server.kv_usage)}% full`;
  return `${whole(server.running)} running, ${whole(server.waiting)} waiting, ${cache}`;
}

function endpointRow({ url, reports, down, load, limit, server, answers, latency_ms }, aside) {
  const tone = !reports ? "idle" : down === reports ? "bad" : down ? "wait" : "good";
  const cause = aside?.cause.replace("_", " ") ?? "down";
  const outage = down === reports ? cause : `${cause} for ${down} of ${reports}`;
  const speed = answers ? latency(latency_ms) : "–";
  return el(
    "tr",
    nameCell(tone, url.replace(/^https?:\/\//, ""), aside?.why ?? url),
    el("td.gauge", { title: limit && serverWords(server) }, limit && meter(load / limit)),
    el("td.number", limit ? [whole(load), el("span.faint", ` / ${whole(limit)}`)] : "–"),
    el("td.number", server ? `${Math.round(100 * server.kv_usage)}%` : "–"),
    el("td.number", down ? el(`span.badge.${tone}`, outage) : speed),
  );
}

function showEndpoints({ pool: { endpoints, set_aside } }) {
  const services = set_aside
    .filter((u) => u.kind !== "replica")
    .map(({ url }) => ({ url, reports: 1, down: 1, load: 0 }));
  const rows = [...services, ...endpoints.toSorted((a, b) => b.down - a.down)].map((e) =>
    endpointRow(e, set_aside.find((u) => u.url.split("?")[0] === e.url.split("?")[0])),
  );
  const heard = endpoints.some((e) => e.reports);
  show(find("#endpoints .note"), heard ? "rollouts against each one's limit" : "no worker reports on them");
  show(
    find("#endpoints .rows"),
    table(["Server", "", "#Rollouts", "#KV", "#Latency"], rows),
  );
}

function groupRow(status, { path, kind, step, env, example, rewards, mean }, highest) {
  const label = kind === "train" ? path.split("/")[1] : `${kind} ${step}`;
  const swatch = el("i.swatch", { "--colour": envColour(status, env) });
  const pips = rewards.map((reward) =>
    el(reward < 0 ? "i.negative" : "i", { "--share": Math.abs(reward) / highest }),
  );
  return el(
    "tr",
    el("td", el("a", { href: `#${path}` }, label)),
    el("td.name", swatch, env),
    el("td.number", String(example)),
    el("td.pips", { "--colour": envColour(status, env) }, pips),
    el("td.number", score(mean)),
  );
}

export function showGroups(status) {
  const kind = find("#groups [aria-pressed=true]").value;
  const groups = status[kind].filter((g) => kind !== "training" || g.step > status.run.trimmed);
  const highest = Math.max(1, ...groups.flatMap((group) => group.rewards.map(Math.abs)));
  const rows = groups.map((group) => groupRow(status, group, highest));
  show(
    find("#groups .rows"),
    rows.length
      ? table(["Group", "Environment", "#Example", "Rewards", "#Mean"], rows)
      : empty("No groups to show", "Delivered groups appear here, and open as transcripts."),
  );
}

const OUTCOMES = {
  failed: ["bad", "failed"],
  expired: ["idle", "expired"],
  cancelled: ["wait", "retried"],
};

function failureItem({ ms, env, example, outcome, reason }) {
  const [tone, word] = OUTCOMES[outcome];
  const badge = el(`span.badge.${tone}`, word);
  return el(
    "li",
    el("div", badge, el("span.name", `${env} #${example}`), el("time", timeOfDay(ms))),
    el("p", reason ?? "The reason needs the token."),
  );
}

function showFailures({ failures, totals }) {
  const failed = sum(["train", "eval", "val"], (kind) => totals?.[`${kind}:failed`] ?? 0);
  show(find("#failures .note"), failures.length && `${whole(failed)} given up on`);
  show(
    find("#failures .rows"),
    failures.length
      ? el("ul.failures", failures.map(failureItem))
      : empty("No failures", "Groups that fail, expire or are tried again appear here."),
  );
}

export function showTables(status) {
  showWorkers(status);
  showEndpoints(status);
  showFailures(status);
  // A row must not move away from under the pointer or the keyboard.
  if (!find("#groups tbody:hover, #groups a:focus-visible")) showGroups(status);
}
