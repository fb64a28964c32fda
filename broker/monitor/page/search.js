// Finds groups that are still in the streams. The broker looks at a few at a time.

import { get } from "./api.js";
import { count, el, empty, find, score, show, sum } from "./dom.js";
import { table } from "./tables.js";

const WANTED = 30;
const MAX_PAGES = 40;

const form = find("#search form");
let search; // The latest: {stream, query, groups, before}.

function resultRow({ path, kind, env, step, example, rewards, reason }) {
  const mean = rewards.length > 0 && score(sum(rewards, (reward) => reward) / rewards.length);
  return el(
    "tr",
    el("td", el("a", { href: `#${path}` }, step < 0 ? kind : `${kind} ${step}`)),
    el("td.name", env),
    el("td.number", String(example)),
    el("td.number", mean || "–"),
    el("td.name", { title: reason }, reason),
  );
}

function showResults({ groups, before }) {
  const none = empty("No group fits", before ? "Older ones may." : "Trimmed steps are gone.");
  const headings = ["Step", "Environment", "#Example", "#Mean", "Reason"];
  show(find("#search .rows"), groups.length ? table(headings, groups.map(resultRow)) : none);
  show(find("#search .note"), count(groups.length, "group"));
  form.elements.older.hidden = !before;
}

async function goOn(mine) {
  const wanted = mine.groups.length + WANTED;
  form.elements.older.hidden = true;
  for (let page = 0; page < MAX_PAGES && mine.groups.length < wanted; page++) {
    if (mine.before) mine.query.set("before", mine.before);
    const { body, problem } = await get(`${mine.stream}?${mine.query}`);
    if (search !== mine) return;
    if (!body) return show(find("#search .rows"), empty("The search failed", problem));
    mine.groups.push(...body.groups);
    mine.before = body.before;
    if (!body.before) break;
  }
  showResults(mine);
}

export function showSearch({ curves }) {
  const choice = form.elements.env;
  if (choice.options.length) return;
  const names = [...new Set(curves.map((curve) => curve.env))];
  const options = names.map((name) => el("option", { value: name }, name));
  show(choice, el("option", { value: "" }, "Any environment"), options);
  choice.value = "";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const query = new URLSearchParams(new FormData(form));
  search = { stream: query.get("stream"), query, groups: [] };
  goOn(search);
});
form.elements.older.addEventListener("click", () => goOn(search));
