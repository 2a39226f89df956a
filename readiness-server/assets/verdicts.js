// How each check, each target and all of them are, as a tone and in words.

/** @type {Tone[]} */
const WORST_FIRST = ["bad", "warn", "none", "off", "ok"];
/** @type {Record<Severity, Tone>} */
const SEVERITY_TONES = { passing: "off", intended: "off", unknown: "none", minor: "warn", major: "warn", grave: "bad" };
const PAUSED = "paused on purpose";
/** These say nothing of their own unless the process is alive. */
const OF_A_LIVE_PROCESS = ["gateway", "platforms", "scheduler", "turns", "deliveries", "jobs", "resources", "session_store"];

/** @type {Map<string, [Tone, string]>} */
const TARGET_STATES = new Map([
  ["up", ["ok", "Up"]],
  ["degraded", ["warn", "Degraded"]],
  ["starting", ["warn", "Starting"]],
  ["restarting", ["warn", "Restarting"]],
  ["hung", ["bad", "Hung"]],
  ["down", ["bad", "Down"]],
  ["stopped", ["off", "Stopped on purpose"]],
]);

/** @param {Tone[]} tones */
const worst = (tones) => WORST_FIRST.find((tone) => tones.includes(tone)) ?? "none";

/** @param {string} check */
const titleOf = (check) => TITLES.find(([name]) => name === check)?.[1] ?? capital(check.replaceAll("_", " "));

/** @param {string | null | undefined} detail */
const faultTone = (detail) => SEVERITY_TONES[DETAILS[detail ?? ""]?.severity ?? "major"];

/** Whether a fault only repeats what the process check says. @param {string} check @param {string | null} [detail] */
const echoesProcess = (check, detail) => check === "gateway" && ["not running", "starting", "cannot tell"].includes(detail ?? "");

/** @param {Api.Fault} fault */
function faultWords({ check, detail, platforms }) {
  if (!platforms?.length) return `${titleOf(check)}: ${detail ?? "degraded"}`;
  return check === "platforms" ? `${named(platforms)} not connected` : `${detail} on ${named(platforms)}`;
}

/** @param {Api.Report} report */
const processState = (report) => report.readiness.checks.process?.state ?? "alive";

/** @param {string} name @param {Api.Report} report @returns {Tone} */
function checkTone(name, report) {
  const { status, detail } = report.readiness.checks[name] ?? {};
  if (echoesProcess(name, detail)) return "none";
  if (status !== "ok") return faultTone(detail);
  const isIdle = OF_A_LIVE_PROCESS.includes(name) && processState(report) !== "alive";
  return isIdle || (detail && !DETAILS[detail]?.judges) ? "none" : "ok";
}

/** The degraded checks of a report, as /fleet would list them. @param {Api.Report} report @returns {Api.Fault[]} */
function faultsOf(report) {
  const down = Object.keys(report.platforms).filter((name) => !["connected", "disabled"].includes(report.platforms[name].state));
  return TITLES.flatMap(([name]) => {
    const check = report.readiness.checks[name];
    if (!check || check.status === "ok" || echoesProcess(name, check.detail)) return [];
    return [{ check: name, detail: check.detail, platforms: name === "platforms" ? down : check.failing_platforms }];
  });
}

/** @param {Tone} tone @param {string} headline @param {string} summary @returns {Verdict} */
const verdictOf = (tone, headline, summary) => ({ tone, headline, summary });

const pausedVerdict = () => verdictOf("off", "Paused on purpose", "It takes no work until someone resumes it.");

/** The report is fresher than the prober's last run, which only adds to it. @param {Scene} scene @param {Api.Target?} target */
function ownVerdict({ report, ready }, target) {
  const state = processState(report);
  const cause = sentences([report.readiness.checks.process?.detail, target?.obstacle]);
  const list = sentences([...faultsOf(report).map(faultWords), ...(target?.problems ?? []).filter((it) => it !== PAUSED)]);
  if (state === "unknown") return verdictOf("none", "Cannot tell", cause);
  if (state === "stopped") return verdictOf("off", "Stopped on purpose", "It stays so until someone starts it.");
  if (state === "starting") return verdictOf("warn", "Starting", "It is not taking work yet.");
  if (state !== "alive") return verdictOf("bad", state === "hung" ? "Hung" : "Down", cause);
  if (report.gateway_state === "draining") return verdictOf("warn", "Draining", list || "It is refusing new work.");
  if (!ready) return verdictOf("bad", "Up, but not ready", list);
  if (list) return verdictOf("warn", "Degraded", list);
  const { detail, other_profile: isElsewhere } = report.readiness.checks.gateway ?? {};
  if (detail !== PAUSED) return verdictOf("ok", "Up", "");
  return isElsewhere ? verdictOf("ok", "Up", "A profile is paused on purpose.") : pausedVerdict();
}

/** @param {Api.Target} target @param {Scene} scene */
function targetVerdict(target, { fleet, now }) {
  const [tone, headline] = TARGET_STATES.get(target.state) ?? ["none", "Cannot tell"];
  if (fleet?.prober.state !== "running" && target.checked_at) {
    return verdictOf("none", "Not watched", `It was ${target.state} when it was last checked, ${when(seconds(target.checked_at), now)}.`);
  }
  if (target.state === "up" && target.problems.includes(PAUSED)) return pausedVerdict();
  const faults = target.faults.filter(({ check, detail }) => tone !== "off" && !echoesProcess(check, detail));
  return verdictOf(tone, headline, sentences([...faults.map(faultWords), ...target.problems, target.obstacle]));
}

/** @param {Api.Target} target @param {Api.Report} report */
const hasSameHome = (target, report) => Boolean(target.home_id) && target.home_id === report.home_id;

/** Each target and the sidecar's own gateway, the worst first. @param {Scene} scene @returns {Subject[]} */
function subjectsOf(scene) {
  const { report } = scene;
  const targets = scene.fleet?.targets ?? [];
  // A sidecar may be there only to show the prober's targets.
  const hasGateway = report.readiness.checks.process?.detail !== "no gateway found";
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
    verdict: targetVerdict(target, scene),
    since: target.since && scene.fleet?.prober.state === "running" ? seconds(target.since) : null,
  }));
  if (hasGateway || !targets.length) {
    const since = report.readiness.checks[faultsOf(report)[0]?.check ?? "process"]?.since;
    subjects.unshift({
      name: own?.name ?? report.platform,
      kind: joined([own ? own.kind : "gateway", report.version], " "),
      link: own ? `#target=${encodeURIComponent(own.name)}` : "#gateway",
      target: own,
      isOwn: true,
      verdict: ownVerdict(scene, own),
      since: since ? seconds(since) : null,
    });
  }
  /** Those that are no longer watched go by how they last were. @param {Subject} subject */
  const rank = ({ verdict, target }) =>
    WORST_FIRST.indexOf(verdict.tone) + WORST_FIRST.indexOf(TARGET_STATES.get(target?.state ?? "")?.[0] ?? verdict.tone) / 10;
  return subjects.sort((one, other) => rank(one) - rank(other));
}

/** @param {Subject} subject */
const needsAttention = ({ verdict }) => verdict.tone !== "ok" && verdict.tone !== "off";

/** What keeps all from being well although everything is up. @param {Api.Fleet?} fleet */
function caveat(fleet) {
  if (fleet?.prober.state === "overdue") return "not watched";
  if (fleet?.prober.state === "unreadable" || fleet?.prober.faults) return "the prober has a fault";
  return fleet?.channels.some((channel) => channel.state === "failing") ? "pages are failing" : "";
}

/** @param {string} summary @param {Api.Fleet?} fleet */
function wellVerdict(summary, fleet) {
  const but = caveat(fleet);
  return but ? verdictOf("warn", `Up, but ${but}`, summary) : verdictOf("ok", "All is well", summary);
}

/** @param {Subject[]} subjects The worst first. @param {Api.Fleet?} fleet */
function fleetVerdict(subjects, fleet) {
  const troubled = subjects.filter(needsAttention);
  const headlines = [...new Set(subjects.map(({ verdict }) => verdict.headline))];
  const tally = headlines.map((headline) => {
    const count = subjects.filter(({ verdict }) => verdict.headline === headline).length;
    return `${count.toLocaleString("en-GB")} ${headline.toLowerCase()}`;
  });
  const summary = sentences([tally.join(", ")]);
  if (!troubled.length) return wellVerdict(summary, fleet);
  const { tone } = troubled[0].verdict;
  if (tone === "none" && fleet?.prober.state === "overdue") return verdictOf("none", "Cannot tell", summary);
  const verb = troubled.length === 1 ? "needs" : "need";
  return verdictOf(tone, `${troubled.length} of ${subjects.length.toLocaleString("en-GB")} ${verb} attention`, summary);
}
