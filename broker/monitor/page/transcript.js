// One group's transcripts, side by side. The address's fragment names the group.

import { get, hasToken, setToken } from "./api.js";
import { count, el, empty, find, meter, score, show, signed, sum, whole } from "./dom.js";

const viewer = find("#viewer");
const content = find("#viewer .content");
const STOPS = { max_turns: "out of turns", max_tokens: "out of tokens", context: "context full" };

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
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
    return el("li", el("span", { title: name }, name), size, el("b", score(value)));
  });
}

function column(rollout, index, rollouts) {
  const { reward, advantage, stop, usage } = rollout;
  const tone = advantage > 0 ? "good" : advantage < 0 ? "bad" : "idle";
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
      el("div.reward", el("b", score(reward)), el(`span.badge.${tone}`, `${signed(advantage)} advantage`)),
      el("ul.components", components(rollout, rollouts)),
    ),
    el("div.turns", rollout.completion.map(turn)),
  );
}

function showGroup({ env, example, model, prompt, answer, tools, rollouts }) {
  const mean = score(sum(rollouts, (rollout) => rollout.reward) / rollouts.length);
  const facts = [env, `example ${example}`, count(rollouts.length, "rollout"), `mean ${mean}`, model];
  const offered = tools.map((tool) => tool.function?.name).join(", ");
  show(find("#viewer .note"), facts.join(" · "));
  show(
    content,
    el(
      "div.prompt",
      prompt.map(turn),
      el(
        "div.aside",
        block("speech", "Reference answer", text(answer)),
        offered && block("speech", "Tools", text(offered)),
      ),
    ),
    el("div.rollouts", { tabindex: 0 }, rollouts.map(column)),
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

export async function followAddress() {
  const fragment = location.hash;
  const [, stream, id] = fragment.match(/^#(groups|evals)\/(\d+-\d+)$/) ?? [];
  if (!id) return viewer.close();
  show(find("#viewer-title"), stream === "groups" ? `Group ${id}` : "Evaluation group");
  show(find("#viewer .note"));
  show(content, empty("Loading"));
  if (!viewer.open) viewer.showModal();
  const { body, status, problem } = await get(`${stream}/${id}`);
  if (location.hash !== fragment) return;
  if (body) showGroup(body);
  else if (status === 401) askForToken();
  else show(content, empty("This group cannot be shown", problem));
}

viewer.addEventListener("close", () => viewer.open || history.replaceState(null, "", location.pathname));
viewer.addEventListener("mousedown", (event) => event.target === viewer && viewer.close());
