// The token, and the loop that asks the sidecar. Addresses are relative, to work under a proxy's prefix.

const REFRESH_MS = 3000;
const HISTORY_MS = 60000;
const TIMEOUT_MS = 8000;
const KEY = `readiness-token:${location.pathname}`;

class Refused extends Error {}

/** The present token's loop. An answer that arrives for an earlier one is dropped. */
let session = null;

/**
 * Storage throws where the browser blocks it. The token then lasts until the page is closed.
 * @template T @param {() => T} action
 */
function stored(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

/** @param {string} path @param {string} [token] */
async function ask(path, token) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) throw new Refused();
  return response.json();
}

/** @param {{token: string} & Record<string, any>} mine */
async function refresh(mine) {
  clearTimeout(mine.timer);
  try {
    const [report, ready] = await Promise.all([ask("health/detailed", mine.token), ask("readyz")]);
    // The history is large, so it is fetched seldom, and whenever a check has changed.
    const state = JSON.stringify(Object.values(report.readiness.checks).map((check) => check.since));
    if (state !== mine.state || Date.now() - mine.historyAt > HISTORY_MS) {
      Object.assign(mine, { history: await ask("health/history", mine.token), historyAt: Date.now(), state });
    }
    if (mine !== session) return;
    render(report, ready.status === "ok", mine.history);
    mine.answeredAt = Date.now();
    showContact("");
    byId("report").hidden = false;
  } catch (error) {
    if (mine !== session) return;
    if (error instanceof Refused) return askForToken(true);
    const last = mine.answeredAt ? `It last answered ${duration((Date.now() - mine.answeredAt) / 1000)} ago.` : "";
    showContact(`Lost the sidecar. ${last} Trying again.`);
    showVerdict("none", "Cannot tell", "The checks below are out of date.");
  }
  clearTimeout(mine.timer);
  mine.timer = setTimeout(() => mine === session && refresh(mine), REFRESH_MS);
}

/** @param {string} trouble */
function showContact(trouble) {
  byId("lost").textContent = trouble;
  byId("lost").hidden = !trouble;
  document.body.classList.toggle("lost", Boolean(trouble));
}

/** @param {boolean} refused */
function askForToken(refused) {
  session = null;
  stored(() => sessionStorage.removeItem(KEY));
  stored(() => localStorage.removeItem(KEY));
  showContact("");
  document.title = byId("gateway").textContent = "Gateway status";
  byId("report").hidden = byId("forget").hidden = true;
  byId("login").hidden = false;
  byId("refused").hidden = !refused;
  byId("token").focus();
}

/** @param {string} token */
function begin(token) {
  // No header can carry anything else, and fetch's error would pass for a lost sidecar.
  if (!/^[ -~]+$/.test(token)) return askForToken(true);
  byId("login").hidden = true;
  byId("forget").hidden = false;
  session = { token };
  refresh(session);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId("token").value.trim().replace(/^bearer\s+/i, "");
  byId("token").value = "";
  stored(() => (byId("remember").checked ? localStorage : sessionStorage).setItem(KEY, token));
  begin(token);
});
byId("forget").addEventListener("click", () => askForToken(false));
// A phone freezes the timers of a page that is out of sight.
document.addEventListener("visibilitychange", () => session && !document.hidden && refresh(session));

const saved = stored(() => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY));
if (saved) begin(saved);
else askForToken(false);
