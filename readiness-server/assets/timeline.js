// What happened. The prober's record comes first, and the sidecar's history adds only what that does not tell.

/** @param {Api.History} history @returns {Span[]} */
const gapsOf = (history) => history.unknown.map((gap) => ({ from: seconds(gap.from), to: seconds(gap.to) }));

/** @param {Api.Told} entry @param {boolean} hasEnded */
function toldWords({ told, not_yet_told: waiting }, hasEnded) {
  return [told.length && `${named(told)} told`, waiting.length && `${named(waiting)} not yet told`, !told.length && !waiting.length && hasEnded && "nobody told"];
}

/**
 * Of something that was still open at the prober's last check, which is as far as it has counted.
 * @param {number} length @param {Api.Bound} bound @param {boolean} goesOn @param {Span} sinceCheck
 */
function openLength(length, bound, goesOn, { from, to }) {
  if (!goesOn) return { length, lasted: bounded(length, "at least") };
  const grown = length + Math.max(0, to - from);
  return { length: grown, lasted: `${bounded(grown, bound)} so far` };
}

/** @param {Api.Incident} incident @param {Subject} subject @param {Span} sinceCheck @param {Scene} scene @returns {Happening} */
function incidentLine(incident, subject, sinceCheck, { fleet }) {
  const { id, cause, death, faults, action, attempts, obstacle, outcome, down_seconds: down, down_bound: bound } = incident;
  const [from, isOpen, runs] = [seconds(incident.started_at), outcome === "open", proberRuns(fleet)];
  const to = incident.ended_at ? seconds(incident.ended_at) : isOpen ? sinceCheck[runs ? "to" : "from"] : from + down;
  const { length, lasted } = isOpen && !isServing(subject.target?.state ?? "unknown")
    ? openLength(down, bound, runs && !isServing(subject.condition), sinceCheck)
    : { length: down, lasted: bounded(down, bound) };
  const wasUp = cause === "degraded" || cause === "lost data";
  const words = () => sentences([
    ...faults.map(faultWords),
    !isOpen && obstacle && `held up: ${obstacle}`,
    action === "waited" && outcome === "recovered" ? "it passed by itself" : action && (attempts > 1 ? `${action}, ${attempts} attempts` : action),
    isOpen && obstacle,
    outcome === "stopped" && "then stopped on purpose",
    outcome === "unknown" && "its end is not known",
    ...toldWords(incident, !isOpen),
    incident.acknowledged && "acknowledged",
  ]);
  const isOutage = !wasUp || length > 0;
  return {
    key: id, from, to, subject, incident: id,
    kind: isOutage ? "outage" : "fault",
    tone: cause === "degraded" ? "warn" : "bad",
    down: { length, bound: isOpen && !runs ? "at least" : bound },
    words: () => [isOutage ? `down ${lasted}` : `for ${exactly(to - from)}${isOpen ? " so far" : ""}`, `${death ?? cause}. ${words()}`],
  };
}

/** @param {Api.Episode} episode @param {Subject} subject @param {Span} sinceCheck @param {Scene} scene @returns {Happening} */
function episodeLine(episode, subject, sinceCheck, { fleet, report }) {
  const { kind, fault, problem, started_at: began, ended_at: ended } = episode;
  // The sidecar sees the end sooner.
  const isOver = kind === "stopped" ? subject.condition !== "stopped" : subject.isOwn && fault && report.readiness.checks[fault.check]?.status === "ok";
  const goesOn = proberRuns(fleet) && !isOver;
  const lasted = ended ? bounded(episode.seconds, episode.bound) : openLength(episode.seconds, episode.bound, goesOn, sinceCheck).lasted;
  const span = { from: seconds(began), to: ended ? seconds(ended) : sinceCheck[goesOn ? "to" : "from"] };
  if (kind === "unwatched") return unknownLine(span, lasted, "the prober was not watching.", subject);
  const what = kind === "stopped" ? "stopped on purpose" : fault ? faultWords(fault) : (problem ?? "a fault");
  const tone = kind === "stopped" ? "off" : fault ? faultTone(fault.detail) : faultTone(problem, PROBLEMS);
  const words = () => sentences([what, ...toldWords(episode, Boolean(ended)), episode.acknowledged && "acknowledged"]);
  return { ...span, key: `${what} ${began}`, subject, tone, kind: kind === "stopped" ? "stop" : "fault", check: fault?.check, words: () => [`for ${lasted}`, words()] };
}

/** @param {Span} span @param {string} lasted @param {string} why @param {Subject} subject @returns {Happening} */
function unknownLine(span, lasted, why, subject) {
  return { ...span, key: `${why} ${span.from}`, subject, kind: "unknown", tone: "none", words: () => [`unknown ${lasted}`, why] };
}

/** @param {Subject} subject @param {Scene} scene @returns {Happening[]} */
function recordedLines(subject, scene) {
  const { target } = subject;
  if (!target) return [];
  const sinceCheck = { from: target.checked_at ? seconds(target.checked_at) : scene.now, to: scene.now };
  const absence = `${exactly(sinceCheck.to - sinceCheck.from)} so far`;
  return [
    ...target.incidents.map((incident) => incidentLine(incident, subject, sinceCheck, scene)),
    ...target.episodes.map((episode) => episodeLine(episode, subject, sinceCheck, scene)),
    ...(target.checked_at && !proberRuns(scene.fleet) ? [unknownLine(sinceCheck, absence, "the prober is not watching.", subject)] : []),
  ];
}

/** The changes of each fault that the sidecar saw. A death and the start after it are one. @param {Api.History} history */
function runsOf({ changes }) {
  /** @type {Api.Change[][]} */
  const runs = [];
  /** @type {Map<string, Api.Change[]>} */
  const latest = new Map();
  for (const change of changes) {
    const { check, status, detail, state } = change;
    const run = latest.get(check) ?? [];
    const isFault = status === "degraded" && !isEcho(check, detail);
    if (isFault && check === "process" && run[0]?.status === status && (state === "starting" || (state === "stopped") === (run[0].state === "stopped"))) {
      run.push(change);
      continue;
    }
    const next = [change];
    latest.set(check, next);
    // A process that is well twice in a row was replaced between two looks.
    if (isFault || (check === "process" && status === "ok" && run[0]?.status === status)) runs.push(next);
  }
  return runs;
}

/** @param {Api.Change[]} run @param {Span[]} gaps @param {Happening[]} recorded @param {Subject} subject @param {Scene} scene @returns {Happening[]} */
function seenLine(run, gaps, recorded, subject, { now }) {
  const [{ at, check, status }, { until }] = [run[0], run[run.length - 1]];
  const span = { from: seconds(at), to: until ? seconds(until) : now };
  if (status === "ok") span.to = span.from;
  const near = recorded.filter((line) => touches(line, span, SLACK_SECONDS));
  const tone = status === "ok" ? "off" : worst(run.map((change) => faultTone(change.detail)));
  const main = run.find((change) => faultTone(change.detail) === tone) ?? run[0];
  const isOutage = tone !== "off" && (main.state === "dead" || main.state === "hung");
  if (near.some((line) => (check === "process" ? line.incident && main.state !== "stopped" : line.check === check))) return [];
  // The sidecar cannot see that a gateway which had crashed was then stopped on purpose.
  const stopped = Math.min(...near.filter(({ kind }) => kind === "stop" && check === "process").map(({ from }) => from));
  if (stopped < Infinity && (!isOutage || stopped <= span.from)) return [];
  span.to = Math.min(span.to, stopped);
  const line = { ...span, key: `${check} ${at}`, subject, tone };
  if (status === "ok") return [{ ...line, kind: "stop", words: () => ["restarted", "a new process was found."] }];
  const unseen = sum(gaps.map((gap) => overlap(span, gap)));
  const down = { length: span.to - span.from - unseen, bound: /** @type {Api.Bound} */ (unseen ? "at least" : "exact") };
  const lasted = bounded(down.length, down.bound) + (!until && stopped === Infinity ? " so far" : "");
  if (isOutage) return [{ ...line, kind: "outage", down, words: () => [`${main.state === "hung" ? "hung" : "down"} ${lasted}`, `${main.detail}.`] }];
  return [{ ...line, kind: "fault", words: () => [`for ${lasted}`, sentences([check === "process" ? main.detail : faultWords(main)])] }];
}

/** @param {Subject} subject @param {Scene} scene @returns {Happening[]} */
function happeningsOf(subject, scene) {
  const recorded = recordedLines(subject, scene);
  const history = subject.isOwn ? scene.history : null;
  const gaps = history ? gapsOf(history) : [];
  const isTold = (/** @type {Span} */ gap) => recorded.some((line) => line.kind === "unknown" && overlap(line, gap) > (gap.to - gap.from) / 2);
  return [
    ...recorded.filter(({ to }) => to >= scene.from),
    ...(history ? runsOf(history) : []).flatMap((run) => seenLine(run, gaps, recorded, subject, scene)),
    ...gaps.filter((gap) => !isTold(gap)).map((gap) => unknownLine(gap, exactly(gap.to - gap.from), "the sidecar has no record of this time.", subject)),
  ];
}

/** The newest first. @param {Subject[]} subjects @param {Scene} scene */
function timelineOf(subjects, scene) {
  return subjects.flatMap((subject) => happeningsOf(subject, scene)).sort((one, other) => other.from - one.from);
}

/** Since when the timeline has all that happened to each of them. @param {Subject[]} subjects @param {Scene} scene */
function listedSince(subjects, { history, now }) {
  const firsts = new Map([...(history?.changes ?? [])].reverse().map(({ check, at }) => [check, seconds(at)]));
  const bySidecar = history?.changes_left_out ? Math.max(...firsts.values()) : (firsts.get("process") ?? Math.min(...firsts.values()));
  return Math.max(...subjects.map(({ isOwn, target }) => Math.min(isOwn ? bySidecar : now, target?.listed_since ? seconds(target.listed_since) : now)));
}

/** The range in a sentence or two. @param {Subject[]} subjects @param {Happening[]} lines @param {Scene} scene */
function digest(subjects, lines, scene) {
  const outages = lines.filter(({ kind }) => kind === "outage");
  const troubles = lines.filter(({ kind, tone }) => kind === "fault" && (tone === "bad" || tone === "warn"));
  // An incident in which the target stayed up is about a fault that has its own line.
  const faults = troubles.filter((line) => !line.incident || !troubles.some((it) => !it.incident && it.subject === line.subject && touches(it, line)));
  const since = listedSince(subjects, scene);
  const bounds = new Set(outages.map(({ down }) => down?.bound).filter((bound) => bound !== "exact"));
  const total = sum(outages.map(({ down, to }) => Math.min(down?.length ?? 0, to - scene.from)));
  const length = bounds.size > 1 ? `about ${exactly(total)}` : bounded(total, [...bounds][0] ?? "exact");
  const found = joined([
    outages.length && `${counted(outages.length, "outage")} (${length} down)`,
    faults.length && counted(faults.length, outages.length ? "other fault" : "fault"),
  ], " and ");
  const isWhole = since <= scene.from;
  // Other targets may be known for longer than the newest one is.
  const isFloor = !isWhole && found && subjects.length > 1;
  const span = isWhole || isFloor ? `last ${rangeOf(scene.range).words}` : `since ${when(since, scene.now)}`;
  return sentences([`${span}: ${isFloor ? "at least " : ""}${found || "no fault was seen"}`, lines.some(({ kind }) => kind === "unknown") && "some of that time is unknown"]);
}
