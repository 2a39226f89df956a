// Asks the sidecar, and knows how far its last answers can be trusted. Addresses are relative, to work under a
// proxy's prefix.

const TICK_MS = 250;
const REPORT_MS = 2000;
const FLEET_MS = 4000;
const HISTORY_MS = 30000;
/** An older report is not passed off as the present. */
const REPORT_CURRENT_MS = 3500;
const FLEET_CURRENT_MS = 20000;
const TIMEOUT_MS = 15000;

/** One route that is asked again and again. Times are the device's. */
class Poll {
  askedAt = -Infinity;
  /** When the request that was last answered went out. */
  answeredAt = -Infinity;
  isWaiting = false;
  hasFailed = false;
}

/** @typedef {{token: string, began: number, report: Poll, fleet: Poll, history: Poll}} Session */

/** The present token's requests. An answer that arrives for an earlier one is dropped. @type {Session?} */
let session = null;

const noAnswers = () => ({
  report: /** @type {Api.Report?} */ (null),
  ready: false,
  history: /** @type {Api.History?} */ (null),
  historyRange: "",
  /** What the checks were when the history was asked for. */
  historyState: "",
  /** Undefined until it is known whether there is one. */
  fleet: /** @type {Api.Fleet | null | undefined} */ (undefined),
  hasNoFleet: false,
});
let answers = noAnswers();

/** @param {Session} mine @param {string} path */
function ask({ token }, path) {
  return fetch(path, { headers: { Authorization: `Bearer ${token}` }, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
}

/** Each gives what to add to the answers. @type {Record<"report" | "fleet" | "history", (mine: Session) => Promise<Partial<typeof answers>>>} */
const QUESTIONS = {
  async report(mine) {
    const [response, ready] = await Promise.all([ask(mine, "health/detailed"), ask(mine, "readyz")]);
    if (response.status === 401 && mine === session) refused(mine.token, Date.parse(response.headers.get("date") ?? ""));
    const report = await response.json();
    if (!report.readiness) throw new Error("no report");
    if (mine === session && !answers.report) accepted(mine.token);
    return { report, ready: (await ready.json()).status === "ok" };
  },
  async fleet(mine) {
    const response = await ask(mine, "fleet");
    if (response.status >= 500) throw new Error("no summary");
    // An app that embeds the routes answers here with whatever it likes.
    const fleet = response.headers.get("content-type")?.includes("json") && (await response.json());
    if (response.status === 401 && fleet?.error?.code === "invalid_api_key") throw new Error("refused");
    return fleet?.prober && fleet.targets ? { fleet } : { fleet: null, hasNoFleet: true };
  },
  async history(mine) {
    const [historyRange, historyState] = [choices.range, stateOfChecks()];
    const history = await (await ask(mine, `health/history?range=${historyRange}`)).json();
    if (!history.changes) throw new Error("no history");
    return { history, historyRange, historyState };
  },
};

function stateOfChecks() {
  const { readiness, platforms } = answers.report ?? {};
  return JSON.stringify([Object.values(readiness?.checks ?? {}).map((check) => check?.since), platforms]);
}

/** @param {keyof QUESTIONS} question @param {number} every */
async function askIfDue(question, every) {
  const mine = session;
  const poll = mine?.[question];
  if (!mine || !poll || poll.isWaiting || Math.abs(Date.now() - poll.askedAt) < every) return;
  Object.assign(poll, { isWaiting: true, askedAt: Date.now() });
  const answer = await QUESTIONS[question](mine).catch(() => null);
  // The sidecar may have been away, which only the history tells.
  if (question === "report" && !answer) mine.history.askedAt = -Infinity;
  Object.assign(poll, { isWaiting: false, hasFailed: !answer }, answer && { answeredAt: poll.askedAt });
  if (mine !== session) return;
  Object.assign(answers, answer);
  if (question === "fleet") answers.fleet ??= null;
  draw();
  askWhatIsDue();
}

function askWhatIsDue() {
  askIfDue("report", REPORT_MS);
  if (!answers.report || !session || session.report.hasFailed) return;
  if (!answers.hasNoFleet) askIfDue("fleet", FLEET_MS);
  // The history is large, so it is fetched seldom, and whenever a check has changed.
  const isOutdated = answers.historyRange !== choices.range || answers.historyState !== stateOfChecks();
  askIfDue("history", session.history.hasFailed ? REPORT_MS : isOutdated ? 0 : HISTORY_MS);
}

/**
 * A page that is out of sight asks seldom, so there only a request that goes unanswered counts.
 * @param {Poll} poll @param {number} limit
 */
function isLate(poll, limit) {
  if (document.hidden && !poll.isWaiting) return poll.hasFailed;
  return Date.now() - (document.hidden ? poll.askedAt : Math.max(poll.answeredAt, session?.began ?? 0)) > limit;
}

/** What to say in place of a verdict that may be out of date. */
function doubtNow() {
  if (!session) return null;
  const rest = answers.report ? "What is below may be out of date." : "";
  if (session.report.hasFailed) return verdictOf("none", "Cannot tell", joined(["The sidecar does not answer.", rest], " "));
  const lacksFleet = !answers.hasNoFleet && (isLate(session.fleet, FLEET_CURRENT_MS) || (session.fleet.hasFailed && !answers.fleet));
  if (!isLate(session.report, REPORT_CURRENT_MS) && !lacksFleet) return null;
  return verdictOf("none", "Checking…", joined(["The sidecar has not answered yet.", rest], " "));
}

function contactNotice() {
  if (!session?.report.hasFailed) return null;
  const last = answers.report && `It last answered ${when(session.report.answeredAt / 1000, Date.now() / 1000)}.`;
  return notice("bad", "Lost the sidecar.", joined([last, "Trying again."], " "), "readiness-server healthcheck");
}

/** @param {string?} token */
function useToken(token) {
  answers = noAnswers();
  const polls = { report: new Poll(), fleet: new Poll(), history: new Poll() };
  session = token === null ? null : { token, began: Date.now(), ...polls };
  clear();
  draw();
  askWhatIsDue();
}

function tick() {
  askWhatIsDue();
  if (Boolean(doubtNow()) !== document.body.classList.contains("doubt")) draw();
}

setInterval(tick, TICK_MS);
// A phone freezes the timers of a page that is out of sight.
document.addEventListener("visibilitychange", tick);
