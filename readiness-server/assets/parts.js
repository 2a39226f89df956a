// The pieces that the list of targets and the view of one have in common.

/** @param {string} id @param {string} title @param {Child} aside @param {...Child} children */
function section(id, title, aside, ...children) {
  const heading = h("div", "heading", h("h2", { id: `${id}-title`, tabindex: "-1" }, title), aside && h("span", "quiet", aside));
  return h("section", { id, key: id, "aria-labelledby": `${id}-title` }, heading, children);
}

/** @param {string} label @param {Child} value @param {Tone | ""} tone */
const fact = (label, value, tone = "") => h("li", { class: `line ${tone}`, key: label }, h("b", "", label), h("span", tone && "state", value));

/** The time of each bar of a strip. The last holds the present. @param {Scene} scene @returns {Span[]} */
function barsOf({ now, range }) {
  const { length, bars } = rangeOf(range);
  const width = length / bars;
  const first = Math.floor(now / width) - bars + 1;
  return Array.from({ length: bars }, (_, n) => ({ from: (first + n) * width, to: (first + n + 1) * width }));
}

/** The timeline says all that a strip shows, so a screen reader is spared it. @param {string[]} tones */
const strip = (tones) => h("div", { class: "strip", "aria-hidden": "true" }, tones.map((tone) => h("i", tone)));

/** A bar in which nothing was seen to go wrong is green only as far as it was watched. @param {Span} bar @param {Span[]} gaps */
function quietTone(bar, gaps) {
  const unknown = sum(gaps.map((gap) => overlap(gap, bar)));
  return unknown >= (bar.to - bar.from) / 10 ? "none" : unknown > 0 ? "ok partly" : "ok";
}

/** @param {string} range */
function legend(range) {
  const tones = [["ok", "ok"], ["warn", "fault"], ["bad", "down, or grave"], ["off", "on purpose"], ["none", "unknown, or nothing to judge"]];
  const { length, bars } = rangeOf(range);
  return h("p", { class: "legend quiet", "aria-hidden": "true" },
    tones.map(([tone, words]) => h("span", "", h("i", tone), words)), h("span", "", `A bar is ${exactly(length / bars)}.`));
}

/** @param {string} list @param {number} left */
function moreButton(list, left) {
  return left > 0 && h("button", { type: "button", class: "more", "data-more": list }, `Show more (${left.toLocaleString("en-GB")} left)`);
}

/** @param {Happening} line @param {boolean} withName @param {number} now @param {number} twin Two jobs may fail at one moment. */
function timelineRow({ key, tone, from, words, subject, incident }, withName, now, twin) {
  const [what, why] = words();
  return h("li", { class: tone, key: `${subject.link} ${key} ${twin}` },
    withName && h("a", { href: subject.link }, subject.name),
    h("p", "", h("time", { datetime: new Date(from * 1000).toISOString() }, when(from, now)), ", ", h("b", "state", what), ": ", why),
    incident && !withName && h("code", "quiet", `prober incidents ${shellWord(incident)}`));
}

/** @param {Subject[]} subjects @param {Happening[]} lines @param {boolean} withNames @param {Scene} scene */
function timelineSection(subjects, lines, withNames, scene) {
  const { now, range, history } = scene;
  const shown = lines.slice(0, choices.shown.timeline);
  const dates = shown.map(({ from }) => dayOf(from, now));
  const rows = shown.map((line, n) => timelineRow(line, withNames, now, n - shown.findIndex(({ from }) => from === line.from)));
  const days = [...new Set(dates)].map((day) => h("div", { key: day }, h("h3", "", day), h("ol", "", rows.filter((_, n) => dates[n] === day))));
  const [{ words }, since] = [rangeOf(range), listedSince(subjects, scene)];
  const isWhole = since <= scene.from;
  const quiet = `Nothing was seen to go wrong ${isWhole ? `in the last ${words}` : `since ${when(since, now)}`}.`;
  return section("timeline", "What happened", `last ${words}`, h("div", "card",
    days,
    !lines.length && h("p", "empty", !subjects.length ? "No target matches." : history ? quiet : "Asking for the history…"),
    moreButton("timeline", lines.length - shown.length),
    history && !isWhole && h("div", "empty", `The time before ${when(since, now)} is unknown here${subjects.length > 1 ? ", for some targets" : ""}.`,
      lines.some(({ subject }) => subject.target) && [" To list all that the prober has:", command(`prober incidents --since ${range} --json`)])));
}

/** @param {Api.Fleet["channels"][number]} channel @param {number} now @returns {[string, Tone]} */
function channelWords({ state, waiting, last_sent: lastSent }, now) {
  const last = lastSent ? `last sent ${when(seconds(lastSent), now)}` : "none sent yet";
  if (state === "ok") return [joined([waiting && `${waiting} waiting`, last], ", "), lastSent ? "ok" : "none"];
  return [`${state}, ${waiting} waiting`, state === "failing" ? "bad" : "warn"];
}

/** @param {Scene} scene @param {Subject} [subject] */
function proberSection({ fleet, report, now }, subject) {
  if (!fleet || fleet.prober.state === "unreadable") return null;
  const { state, last_run: lastRun } = fleet.prober;
  if (!lastRun && report.platform === FLEET_ONLY) return section("prober", "Prober", "", h("ul", "card rows", fact("Last run", "none yet", "warn")));
  if (!lastRun) {
    const words = "No prober has been seen in this sidecar's state folder. Without one, nothing is restarted and nobody is paged. To set one up:";
    return section("prober", "Prober", "", h("ul", "card rows", h("li", "", h("p", "", words), command("prober init --install"))));
  }
  const target = subject?.target;
  return section("prober", "Prober", "", h("ul", "card rows",
    fact("Last run", ago(lastRun, now), state === "running" ? "ok" : "bad"),
    subject?.isOwn && !fleet.targets.some((it) => hasSameHome(it, report)) && fact("This gateway", "not among its targets", "warn"),
    target?.restarts_allowed != null && fact("Restarts left", `${target.restarts_left} of ${target.restarts_allowed}`, target.restarts_left ? "" : "warn"),
    target?.newest_snapshot && fact("Newest snapshot", [`${when(seconds(target.newest_snapshot), now)}, `, ago(target.newest_snapshot, now)]),
    fleet.channels.map((channel, n) => {
      const isRepeat = fleet.channels.findIndex(({ kind }) => kind === channel.kind) < n;
      return fact(joined([capital(channel.kind), "pages", isRepeat && `(${n + 1})`], " "), ...channelWords(channel, now));
    }),
    !fleet.channels.length && fact("Pages", "no channel, so nobody is told", "warn")));
}

/** @param {Subject} subject @param {string} range */
const uptimeOf = ({ target }, range) => (target ? target.uptime[range] : answers.history?.uptime[range]?.percent);

/** @param {string} chosen @param {(range: string) => Child} figure */
function rangeButtons(chosen, figure = () => null) {
  return h("div", { class: "ranges", role: "group", "aria-label": "Range" }, [...RANGES].map(([range, { words }]) =>
    h("button", { type: "button", "data-range": range, "aria-pressed": String(range === chosen) }, h("span", "", words), figure(range))));
}

/** The timeline, as bars. @param {Subject} subject @param {Scene} scene */
function subjectStrip(subject, scene) {
  const lines = happeningsOf(subject, scene);
  const gaps = [{ from: -Infinity, to: listedSince([subject], scene) }, ...lines.filter(({ kind }) => kind === "unknown")];
  // A fault that the prober found at its first run may be older, which only the sidecar knows.
  const recorded = listedSince([{ ...subject, isOwn: false }], scene);
  const older = happeningsOf({ ...subject, target: null }, scene).filter(({ from }) => from < recorded).map((line) => ({ ...line, to: Math.min(line.to, recorded) }));
  const spans = [...[...lines, ...older].filter(({ kind }) => kind !== "unknown"), { from: subject.since ?? scene.now, to: scene.now, tone: subject.verdict.tone }];
  return strip(barsOf(scene).map((bar) => {
    const tone = worst(["ok", ...spans.filter(({ from, to }) => from < bar.to && to >= bar.from).map(({ tone }) => tone)]);
    return tone === "ok" ? quietTone(bar, gaps) : tone;
  }));
}
