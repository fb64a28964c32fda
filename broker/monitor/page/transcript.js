// One group's transcripts, side by side. The address's fragment names the group.

import { get, hasToken, setToken } from "./api.js";
import { count, el, empty, exact, find, meter, score, show, signed, sum, whole } from "./dom.js";

const viewer = find("#viewer");
const content = find("#viewer .content");
const STOPS = { max_turns: "out of turns", max_tokens: "out of tokens", context: "context full" };
const TITLES = { evals: "Evaluation group", filtered: "Filtered group", failures: "Failed group" };
const CUT_NOTICE = "The longest texts and lists of this large group are cut. rollq export has it all.";

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const toneOf = ({ advantage }) => (advantage > 0 ? "good" : advantage < 0 ? "bad" : "idle");
const isScored = (rollout) => "reward" in rollout;
const text = (value) => el("div.text", asText(value));
const block = (kind, label, ...body) => el(`div.block.${kind}`, el("h4", label), body);

function turn(message) {
  if (message.role === "tool") return block("result", "Tool result", text(message.content));
  return [
    message.reasoning_content && block("reasoning", "Reasoning", text(message.reasoning_content)),
    (message.content || !message.tool_calls) &&
      block("speech", asText(message.role), text(message.content || "(empty)")),
    (message.tool_calls ?? []).map(({ function: call }) =>
      block("call", "Tool call", el("b", asText(call.name)), text(call.arguments)),
    ),
  ];
}

// A component's bar is relative to its largest size in the group.
function components(rollout, rollouts) {
  return Object.entries(rollout.metrics).map(([name, value]) => {
    const largest = Math.max(1, ...rollouts.map((other) => Math.abs(other.metrics[name] ?? 0)));
    const size = meter(Math.abs(value) / largest);
    return el("li", el("span", { title: name }, name), size, el("b", exact(value)));
  });
}

function column(rollout, index, rollouts) {
  const { reward, advantage, stop, usage } = rollout;
  const turns = el("div.turns", rollout.completion.map(turn));
  if (!isScored(rollout)) {
    return el("article.rollout", el("header", el("h3", `Rollout ${index + 1}`)), turns);
  }
  const badge = el(`span.badge.${toneOf(rollout)}`, `${signed(advantage)} advantage`);
  return el(
    "article.rollout",
    el(
      "header",
      el(
        "div.byline",
        el("h3", `Rollout ${index + 1}`),
        STOPS[stop] && el("span.badge.wait", STOPS[stop]),
        el("span.note", `${whole(usage.output_tokens)} tokens`),
      ),
      el("div.reward", el("b", score(reward)), badge),
      el("ul.components", components(rollout, rollouts)),
    ),
    turns,
  );
}

function jumpButton(rollout, index) {
  const title = isScored(rollout) ? `Reward ${score(rollout.reward)}` : "Not scored";
  const button = el(`button.${toneOf(rollout)}`, { type: "button", title }, String(index + 1));
  button.addEventListener("click", () => {
    const { offsetLeft } = content.querySelectorAll(".rollout")[index];
    content.scrollTo({ left: offsetLeft - find(".rollout").offsetLeft, behavior: "smooth" });
  });
  return button;
}

function showGroup({ env, example, model, prompt, answer, tools, rollouts, is_cut }) {
  const mean = score(sum(rollouts, (rollout) => rollout.reward) / rollouts.length);
  const size = count(rollouts.length, "rollout");
  const facts = [env, `example ${example}`, size, isScored(rollouts[0]) ? `mean ${mean}` : "failed", model];
  const offered = tools.map((tool) => tool.function?.name).join(", ");
  show(find("#viewer .note"), facts.join(" · "));
  show(find("#viewer nav"), rollouts.map(jumpButton));
  show(
    content,
    el(
      "div.prompt",
      prompt.map(turn),
      el(
        "div.aside",
        block("speech", "Reference answer", text(answer)),
        offered && block("speech", "Tools", text(offered)),
        is_cut && block("speech", "Not all is shown", text(CUT_NOTICE)),
      ),
    ),
    el("div.rollouts", rollouts.map(column)),
  );
}

function askForToken() {
  const input = el("input", { type: "password", "aria-label": "Token", required: "" });
  const form = el("form.token", input, el("button", "Unlock"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(input.value);
    followAddress();
  });
  const title = hasToken() ? "That is not the token" : "Transcripts need a token";
  show(content, empty(title, "It is the broker's ", el("code", "ROLLQ_HTTP_TOKEN"), ".", form));
  input.focus();
}

function open(title) {
  show(find("#viewer-title"), title);
  show(find("#viewer .note"));
  show(find("#viewer nav"));
  show(content, empty("Loading"));
  if (!viewer.open) viewer.showModal();
}

async function unlock() {
  open("Unlock transcripts");
  const { body, problem } = await get("status");
  const remedy = "Beyond loopback, start the broker with ROLLQ_HTTP_TOKEN set.";
  if (body?.access === "granted") viewer.close();
  else if (body?.access === "needs_token") askForToken();
  else show(content, empty("Transcripts cannot be unlocked", problem ?? remedy));
}

export async function followAddress() {
  const fragment = location.hash;
  if (fragment === "#token") return unlock();
  const [, stream, id] = fragment.match(/^#(groups|evals|filtered|failures)\/(\d+-\d+)$/) ?? [];
  if (!id) return viewer.close();
  open(stream === "groups" ? `Group ${id}` : TITLES[stream]);
  const { body, status, problem } = await get(`${stream}/${id}`);
  if (location.hash !== fragment) return;
  if (body) showGroup(body);
  else if (status === 401) askForToken();
  else show(content, empty("This group cannot be shown", problem));
}

viewer.addEventListener("close", () => {
  if (!viewer.open) history.replaceState(null, "", location.pathname);
});
viewer.addEventListener("mousedown", (event) => event.target === viewer && viewer.close());
