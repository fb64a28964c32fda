// Polls the broker, and hands each status to the parts of the page. The page loads nothing from
// elsewhere, and needs a browser from mid-2024 or later.

import { get } from "./api.js";
import { find, show, timeOfDay } from "./dom.js";
import { showOverview, showState } from "./overview.js";
import { showSearch } from "./search.js";
import { showSeries } from "./series.js";
import { showGroups, showTables } from "./tables.js";
import { followAddress } from "./transcript.js";
import { showTrends } from "./trends.js";

const POLL_MS = 1000;
const CATCH_UP_POLL_MS = 300;

let status;
let heardAt;

function showLink(live) {
  find("#link").className = `badge ${live ? "good" : "bad"}`;
  show(find("#link"), live ? "Live" : "Disconnected");
  document.body.classList.toggle("stale", !live);
  if (live || ["complete", "failed"].includes(status?.run.state)) return;
  const since = heardAt ? `This is the run as it was at ${timeOfDay(heardAt)}. ` : "";
  const why = "A broker exits when its run ends, unless it has --stay.";
  showState("bad", "The broker does not answer", since + why);
}

async function refresh() {
  const { body } = await get("status");
  showLink(Boolean(body));
  if (!body) return;
  status = body;
  heardAt = Date.now();
  showOverview(status);
  showTrends(status);
  showTables(status);
  showSearch(status);
  await showSeries(status);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, status?.caught_up === false ? CATCH_UP_POLL_MS : POLL_MS);
  }
}

const tabs = document.querySelectorAll("#groups .tabs button");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const other of tabs) other.setAttribute("aria-pressed", other === tab);
    if (status) showGroups(status);
  });
}
find("#groups .rows").addEventListener("click", (event) => {
  location.hash = event.target.closest("tr")?.querySelector("a")?.hash ?? location.hash;
});
find("#go-to").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `groups/${new FormData(event.target).get("id")}`;
});
addEventListener("hashchange", followAddress);

followAddress();
poll();
