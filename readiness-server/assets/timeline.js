// What happened, from the sidecar's history and the prober's incidents. One outage is one line, though both saw it.

/** The two programs see one event this far apart. */
const SLACK_SECONDS = 5;

/** /fleet lists no more incidents than these. */
const MOST_INCIDENTS = { ofOne: 20, inAll: 2000 };

/** For the details that would only repeat the state. @type {Map<string | undefined, string>} */
const PLAINER = new Map([["starting", "a new process"], ["stopped on purpose", "on purpose"]]);

/** @typedef {Span & {changes: Api.Change[], isOpen: boolean}} Episode */

/** @param {Api.History} history @returns {Span[]} */
const gapsOf = (history) => history.unknown.map((gap) => ({ from: seconds(gap.from), to: seconds(gap.to) }));

/** @param {Api.Incident} incident @param {number} now @returns {Span} */
function spanOf(incident, now) {
  const from = seconds(incident.started_at);
  if (incident.outcome === "open") return { from, to: now };
  return { from, to: incident.ended_at ? seconds(incident.ended_at) : from + incident.down_seconds };
}

/** @param {Api.Change} change @param {Api.Change} previous */
function continues(change, previous) {
  if (change.check !== "process") return false;
  return change.state === "starting" || (change.state === "stopped") === (previous.state === "stopped");
}

/** Each fault. A death and the start after it are one. @param {Api.History} history @param {number} now */
function episodesOf(history, now) {
  /** @type {Episode[]} */
  const episodes = [];
  /** @type {Map<string, Episode>} */
  const running = new Map();
  for (const change of history.changes) {
    if (change.status !== "degraded" || echoesProcess(change.check, change.detail)) {
      running.delete(change.check);
      continue;
    }
    const end = { to: change.until ? seconds(change.until) : now, isOpen: !change.until };
    const episode = running.get(change.check);
    if (episode && continues(change, episode.changes[0])) {
      Object.assign(episode, end).changes.push(change);
    } else {
      episodes.push({ from: seconds(change.at), changes: [change], ...end });
      running.set(change.check, episodes[episodes.length - 1]);
    }
  }
  return episodes;
}

/** Counts only what was seen. @param {Episode[]} episodes @param {Span[]} gaps */
function lengthOf(episodes, gaps) {
  const unseen = sum(episodes.flatMap((episode) => gaps.map((gap) => overlap(episode, gap))));
  return { length: sum(episodes.map(({ from, to }) => to - from)) - unseen, isWhole: unseen === 0 };
}

/** @param {number} length @param {boolean} isOpen @param {boolean} isWhole */
function lengthWords(length, isOpen, isWhole = true) {
  return joined([!isWhole && "at least", exactly(isWhole ? length : Math.max(1, length)), isOpen && "so far"], " ");
}

/** @param {Episode} episode @param {Span[]} gaps @param {Subject} subject @returns {Happening} */
function episodeLine(episode, gaps, subject) {
  const { from, to, changes, isOpen } = episode;
  const tone = worst(changes.map((change) => faultTone(change.detail)));
  const main = changes.find((change) => faultTone(change.detail) === tone) ?? changes[0];
  const { length, isWhole } = lengthOf([episode], gaps);
  const lasted = lengthWords(length, isOpen, isWhole);
  const line = { key: `${main.check} ${changes[0].at}`, from, to, tone, subject };
  if (main.check !== "process") return { ...line, words: () => [`for ${lasted}`, sentences([faultWords(main)])], down: 0 };
  const state = main.state === "dead" ? "down" : main.state;
  const down = state === "down" || state === "hung" ? length : 0;
  return { ...line, words: () => [`${state} ${lasted}`, `${PLAINER.get(main.detail) ?? main.detail}.`], down };
}

/** @param {Api.Incident} incident */
function causeWords({ death, cause, faults }) {
  const list = sentences(faults.map(faultWords));
  return joined([!(cause === "degraded" && list) && `${death ?? cause}.`, list], " ");
}

/** What the prober did, and who knows of it. @param {Api.Incident} incident */
function aftermath({ action, attempts, obstacle, outcome, told, not_yet_told: waiting }) {
  return sentences([
    outcome !== "open" && obstacle && `held up: ${obstacle}`,
    action === "waited" && outcome === "recovered" ? "it passed by itself" : action && (attempts > 1 ? `${action}, ${attempts} attempts` : action),
    outcome === "open" && obstacle,
    outcome === "stopped" && "then stopped on purpose",
    outcome === "unknown" && "its end is not known",
    told.length && `${named(told)} told`,
    waiting.length && `${named(waiting)} not yet told`,
    !told.length && !waiting.length && outcome !== "open" && "nobody told",
  ]);
}

/**
 * The sidecar looks more often than the prober, so where it saw the outage, its times are the real ones.
 * @param {Api.Incident} incident @param {Span} span @param {Episode[]} seen @param {Span[]} gaps @param {Subject} subject
 * @returns {Happening}
 */
function incidentLine(incident, span, seen, gaps, subject) {
  const measured = lengthOf(seen, gaps);
  const isOpen = incident.outcome === "open";
  const isStillDown = seen.length ? seen.some((episode) => episode.isOpen) : isOpen && subject.verdict.tone === "bad";
  // The prober has counted only up to its last check.
  const checkedAt = subject.target?.checked_at;
  const byProber = incident.down_seconds + (isOpen && isStillDown && checkedAt ? Math.max(0, span.to - seconds(checkedAt)) : 0);
  const down = seen.length && measured.isWhole ? measured.length : Math.max(measured.length, byProber);
  // Nobody is watching, so it may have lasted longer, or have ended.
  const isWhole = !isOpen || seen.length > 0 || subject.verdict.tone !== "none";
  const wasUp = ["degraded", "lost data"].includes(incident.cause);
  return {
    key: `${subject.name} ${incident.id}`,
    from: Math.min(span.from, seen[0]?.from ?? Infinity),
    to: span.to,
    tone: incident.cause === "degraded" ? "warn" : "bad",
    words: () => [
      wasUp ? `for ${lengthWords(span.to - span.from, isOpen)}` : `down ${lengthWords(down, isStillDown, isWhole)}`,
      `${causeWords(incident)} ${aftermath(incident)}`,
    ],
    down,
    subject,
    incident: incident.id,
  };
}

/** A process that was replaced between two looks. @param {Api.History} history @param {Subject} subject @returns {Happening[]} */
function quickRestarts(history, subject) {
  const changes = history.changes.filter(({ check }) => check === "process");
  return changes.filter(({ status }, n) => status === "ok" && changes[n - 1]?.status === "ok").map(({ at }) => (
    { key: `new ${at}`, from: seconds(at), to: seconds(at), tone: "off", words: () => ["restarted", "a new process was found."], down: 0, subject }
  ));
}

/** @param {Subject} subject @param {Scene} scene @returns {Happening[]} */
function happeningsOf(subject, { history, fleet, now, from }) {
  const own = subject.isOwn ? history : null;
  const gaps = own ? gapsOf(own) : [];
  const episodes = new Set(own ? episodesOf(own, now) : []);
  const lines = [...(subject.target?.incidents ?? [])].reverse().flatMap((incident) => {
    const span = spanOf(incident, now);
    if (span.to < from) return [];
    // The prober learns of another's restart only at its next run.
    const lag = incident.cause === "restarted by something else" ? (fleet?.prober.interval_seconds ?? 0) : 0;
    const seen = [...episodes].filter(({ from, to, changes: [first] }) =>
      first.check === "process" && first.state !== "stopped" && from <= span.to && to >= span.from - lag - SLACK_SECONDS);
    for (const episode of seen) episodes.delete(episode);
    return [incidentLine(incident, span, seen, gaps, subject)];
  });
  const restarts = own ? quickRestarts(own, subject) : [];
  return [
    ...lines,
    ...[...episodes].map((episode) => episodeLine(episode, gaps, subject)),
    ...restarts.filter(({ from }) => !lines.some((line) => line.from - SLACK_SECONDS <= from && from <= line.to)),
    ...gaps.map((gap) => /** @type {Happening} */ (
      { ...gap, key: `gap ${gap.from}`, tone: "none", words: () => [`unknown ${exactly(gap.to - gap.from)}`, "the sidecar was not watching."], down: 0, subject }
    )),
  ];
}

/** The newest first. @param {Subject[]} subjects @param {Scene} scene */
function timelineOf(subjects, scene) {
  return subjects.flatMap((subject) => happeningsOf(subject, scene)).sort((one, other) => other.from - one.from);
}

/** An open incident is listed however old it is, so it says nothing of the others. @param {Api.Fleet?} fleet */
function listedFromOf(fleet) {
  const incidents = fleet?.targets.flatMap((target) => target.incidents) ?? [];
  if (incidents.length < MOST_INCIDENTS.inAll) return -Infinity;
  const ended = incidents.filter(({ outcome }) => outcome !== "open");
  return ended.reduce((earliest, incident) => Math.min(earliest, seconds(incident.started_at)), Infinity);
}

/** Since when /fleet lists every incident of a target. @param {Api.Target} target @param {Scene} scene */
function wholeFrom({ incidents }, { listedFrom }) {
  const oldest = incidents[MOST_INCIDENTS.ofOne - 1];
  return Math.max(listedFrom, oldest ? seconds(oldest.started_at) : -Infinity);
}

/** Whether the range may have incidents that /fleet leaves out. @param {Happening[]} lines @param {Scene} scene */
function isCut(lines, scene) {
  return lines.some(({ incident, subject: { target } }) => incident && target && wholeFrom(target, scene) > scene.from);
}

/** The range in one sentence. @param {Happening[]} lines @param {Scene} scene */
function digest(lines, scene) {
  const { range, from } = scene;
  const outages = lines.filter(({ down }) => down > 0);
  const faults = lines.filter(({ tone, down }) => !down && (tone === "bad" || tone === "warn"));
  const parts = [
    outages.length && `${counted(outages.length, "outage")} (${exactly(sum(outages.map(({ down, to }) => Math.min(down, to - from))))} down)`,
    faults.length && counted(faults.length, outages.length ? "other fault" : "fault"),
  ];
  return `Last ${rangeOf(range).words}: ${isCut(lines, scene) ? "at least " : ""}${joined(parts, " and ") || "no fault was seen"}.`;
}
