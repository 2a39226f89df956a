// How each check, each target and all of them are, as a tone and in words.

/** @type {Tone[]} */
const WORST_FIRST = ["bad", "warn", "none", "off", "ok"];
/** @type {Record<Severity, Tone>} */
const SEVERITY_TONES = { passing: "off", intended: "off", unknown: "none", minor: "warn", major: "warn", grave: "bad" };
/** These say nothing of their own unless the process is alive. */
const OF_A_LIVE_PROCESS = ["gateway", "platforms", "scheduler", "turns", "deliveries", "jobs", "resources", "session_store"];

/** The two programs see one event this far apart. */
const SLACK_SECONDS = 5;

/** @type {Record<Condition, [Tone, string]>} */
const CONDITIONS = {
  up: ["ok", "Up"],
  degraded: ["warn", "Degraded"],
  draining: ["warn", "Draining"],
  unready: ["bad", "Up, but not ready"],
  paused: ["off", "Paused on purpose"],
  starting: ["warn", "Starting"],
  restarting: ["warn", "Restarting"],
  hung: ["bad", "Hung"],
  down: ["bad", "Down"],
  stopped: ["off", "Stopped on purpose"],
  unwatched: ["none", "Not watched"],
  unknown: ["none", "Cannot tell"],
};

/** @param {Condition} condition */
const isServing = (condition) => ["up", "degraded", "draining", "unready"].includes(condition);

/** @param {Api.Fleet?} fleet */
const proberRuns = (fleet) => fleet?.prober.state === "running";

/** @param {Tone[]} tones */
const worst = (tones) => WORST_FIRST.find((tone) => tones.includes(tone)) ?? "none";

/** @param {string} check */
const titleOf = (check) => TITLES.find(([name]) => name === check)?.[1] ?? capital(check.replaceAll("_", " "));

/** @param {Meanings} table @param {string?} [phrase] */
const meaningOf = (table, phrase) => table[phrase ?? "unknown"] ?? table.unknown;

/** @param {string?} [phrase] */
const faultTone = (phrase, table = DETAILS) => SEVERITY_TONES[meaningOf(table, phrase).severity];

/** Whether it only repeats what another check says. @param {string} check @param {string?} [detail] */
const isEcho = (check, detail) => check !== "process" && meaningOf(DETAILS, detail).effect === "echoes";

/** Whether a person has told a running target to take no work. @param {Meaning} meaning */
const isPause = ({ severity, effect }) => severity === "intended" && effect === "pages";

/** @param {Api.Fault} fault */
function faultWords({ check, detail, platforms }) {
  if (!platforms?.length) return `${titleOf(check)}: ${detail ?? "degraded"}`;
  const isDown = check === "platforms" && meaningOf(DETAILS, detail).effect === "restart_may_help";
  return isDown ? `${named(platforms)} not connected` : `${detail} on ${named(platforms)}`;
}

/** @param {Api.Report} report */
const processState = (report) => report.readiness.checks.process?.state ?? "alive";

/** @param {string} name @param {Api.Check} check @param {boolean} isAlive @returns {Tone} */
function checkTone(name, { status, detail }, isAlive) {
  if (status !== "ok") return isEcho(name, detail) ? "none" : faultTone(detail);
  const isIdle = OF_A_LIVE_PROCESS.includes(name) && !isAlive;
  return isIdle || (detail && !DETAILS[detail]?.judges) ? "none" : "ok";
}

/** The degraded checks of a report, as /fleet would list them. @param {Api.Report} report @returns {Api.Fault[]} */
function faultsOf(report) {
  const down = Object.keys(report.platforms).filter((name) => !["connected", "disabled"].includes(report.platforms[name].state));
  return TITLES.flatMap(([name]) => {
    const check = report.readiness.checks[name];
    if (!check || check.status === "ok" || isEcho(name, check.detail)) return [];
    return [{ check: name, detail: check.detail, platforms: name === "platforms" ? down : check.failing_platforms }];
  });
}

/** @param {Tone} tone @param {string} headline @param {string} summary @returns {Verdict} */
const verdictOf = (tone, headline, summary) => ({ tone, headline, summary });

/** @param {Condition} condition @param {string} summary */
const standing = (condition, summary) => ({ condition, verdict: verdictOf(...CONDITIONS[condition], summary) });

const PAUSED = standing("paused", "It takes no work until someone resumes it.");

/** The report is fresher than the prober's last run. Only the prober knows what was meant, and what it is doing. @param {Scene} scene @param {Api.Target?} target */
function ownStanding({ report, ready, fleet }, target) {
  const [state, { process, gateway }] = [processState(report), report.readiness.checks];
  const cause = sentences([process?.detail, target?.obstacle]);
  const problems = target?.problems.filter((it) => !isPause(meaningOf(PROBLEMS, it))) ?? [];
  const list = sentences([...faultsOf(report).map(faultWords), ...problems]);
  const isSameDeath = state === "dead" && target?.checked_at && process?.since && seconds(process.since) <= seconds(target.checked_at) + SLACK_SECONDS;
  if (state === "unknown") return standing("unknown", cause);
  if (state !== "alive" && target?.state === "restarting" && proberRuns(fleet)) return standing("restarting", "It is not taking work yet.");
  if (state === "stopped" || (isSameDeath && target.state === "stopped")) return standing("stopped", "It stays so until someone starts it.");
  if (state === "starting") return standing("starting", "It is not taking work yet.");
  if (state !== "alive") return standing(state === "hung" ? "hung" : "down", cause);
  if (report.gateway_state === "draining") return standing("draining", list || "It is refusing new work.");
  if (!ready) return standing("unready", list);
  if (list) return standing("degraded", list);
  if (Object.values(report.readiness.checks).some((check) => check?.status !== "ok")) return standing("unknown", "A check has no result yet.");
  if (!isPause(meaningOf(DETAILS, gateway?.detail))) return standing("up", "");
  return gateway?.other_profile ? standing("up", "A profile is paused on purpose.") : PAUSED;
}

/** @param {Api.Target} target @param {Scene} scene */
function targetStanding({ state, checked_at: checkedAt, faults, problems, obstacle }, { fleet, now }) {
  if (!proberRuns(fleet) && checkedAt) return standing("unwatched", `It was ${state} when it was last checked, ${when(seconds(checkedAt), now)}.`);
  if (state === "up" && problems.some((it) => isPause(meaningOf(PROBLEMS, it)))) return PAUSED;
  return standing(state, sentences([...(state === "stopped" ? [] : faults.map(faultWords)), ...problems, obstacle]));
}

/** @param {Api.Target} target @param {Api.Report} report */
const hasSameHome = (target, report) => Boolean(target.home_id) && target.home_id === report.home_id;

/** Each target and the sidecar's own gateway, the worst first. @param {Scene} scene @returns {Subject[]} */
function subjectsOf(scene) {
  const { report } = scene;
  const targets = scene.fleet?.targets ?? [];
  // A sidecar may be there only to show the prober's targets.
  const isFleetOnly = report.platform === FLEET_ONLY;
  const hasGateway = !isFleetOnly && report.readiness.checks.process?.detail !== NO_GATEWAY;
  // Homes on two hosts may have one path, and so one id.
  const matches = targets.filter((target) => hasSameHome(target, report));
  const own = hasGateway && matches.length === 1 ? matches[0] : null;
  /** @type {Subject[]} */
  const subjects = targets.filter((target) => target !== own).map((target) => ({
    name: target.name,
    kind: target.kind,
    link: `#target=${encodeURIComponent(target.name)}`,
    target,
    isOwn: false,
    ...targetStanding(target, scene),
    since: target.since && proberRuns(scene.fleet) ? seconds(target.since) : null,
  }));
  if (hasGateway || !(targets.length || isFleetOnly)) {
    const present = ownStanding(scene, own);
    const isAsRecorded = present.condition === own?.state && !isServing(own.state);
    const since = isAsRecorded ? own.since : report.readiness.checks[faultsOf(report)[0]?.check ?? "process"]?.since;
    subjects.unshift({
      name: own?.name ?? report.platform,
      kind: joined([own ? own.kind : "gateway", report.version], " "),
      link: own ? `#target=${encodeURIComponent(own.name)}` : "#gateway",
      target: own,
      isOwn: true,
      ...present,
      since: since ? seconds(since) : null,
    });
  }
  /** Those that are no longer watched go by how they last were. @param {Subject} subject */
  const rank = ({ verdict, condition, target }) =>
    WORST_FIRST.indexOf(verdict.tone) + WORST_FIRST.indexOf(CONDITIONS[target?.state ?? condition][0]) / 10;
  return subjects.sort((one, other) => rank(one) - rank(other));
}

/** @param {Subject} subject */
const needsAttention = ({ verdict }) => verdict.tone !== "ok" && verdict.tone !== "off";

/** What keeps all from being well although everything is up. @param {Api.Fleet?} fleet */
function caveat(fleet) {
  if (fleet?.prober.state === "overdue") return "not watched";
  if (fleet?.channels.some((channel) => channel.state === "failing")) return "pages are failing";
  return fleet?.prober.state === "unreadable" || fleet?.prober.faults ? "the prober has a fault" : "";
}

/** @param {string} summary @param {Api.Fleet?} fleet */
function wellVerdict(summary, fleet) {
  const but = caveat(fleet);
  return but ? verdictOf("warn", `Up, but ${but}`, summary) : verdictOf("ok", "All is well", summary);
}

/** @param {Subject[]} all The worst first. @param {Api.Fleet?} fleet */
function fleetVerdict(all, fleet) {
  // A search that works must not be counted as one more gateway.
  const subjects = all.filter((subject) => subject.kind !== DISCOVERY || subject.condition !== "up");
  if (!subjects.length) return verdictOf("none", "Cannot tell", "The prober has not checked any target yet.");
  const troubled = subjects.filter(needsAttention);
  const tally = [...new Set(subjects.map(({ condition }) => condition))].map((condition) => {
    const count = subjects.filter((subject) => subject.condition === condition).length;
    return `${count.toLocaleString("en-GB")} ${CONDITIONS[condition][1].toLowerCase()}`;
  });
  const summary = sentences([tally.join(", ")]);
  if (!troubled.length) return wellVerdict(summary, fleet);
  const { tone } = troubled[0].verdict;
  if (tone === "none" && fleet?.prober.state === "overdue") return verdictOf("none", "Cannot tell", summary);
  const verb = troubled.length === 1 ? "needs" : "need";
  return verdictOf(tone, `${troubled.length} of ${subjects.length.toLocaleString("en-GB")} ${verb} attention`, summary);
}
