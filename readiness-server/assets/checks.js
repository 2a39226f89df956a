// A gateway's checks. The sidecar's own has its disk and its queues too.

const QUEUES = [
  ["active_api_runs", "API runs"],
  ["active_delegations", "Delegations"],
  ["process_completions", "Undelivered results"],
];
/** Another part of the page shows the numbers of these. */
const COUNTED_ELSEWHERE = ["gateway", "disk", "turns", "deliveries", "jobs", "usage"];

/** @param {string} name @param {Api.Period} period @returns {Tone} */
function periodTone(name, { degraded, not_judged: notJudged }) {
  const detail = degraded[name];
  if (detail) return isEcho(name, detail) ? "none" : faultTone(detail);
  return notJudged.includes(name) || (degraded.process && OF_A_LIVE_PROCESS.includes(name)) ? "none" : "ok";
}

/** Gives a function that draws the strip of a check. @param {Subject} subject @param {Scene} scene */
function checkStrips(subject, scene) {
  const { history, now } = scene;
  const gaps = history ? gapsOf(history) : [];
  const stops = recordedLines(subject, scene).filter(({ kind }) => kind === "stop");
  const periods = (history?.periods ?? []).map((period) => ({ period, at: seconds(period.start) }));
  const bars = barsOf(scene).map((bar) => ({
    to: bar.to,
    periods: periods.filter(({ at }) => bar.from <= at && at < bar.to).map(({ period }) => period),
    quiet: quietTone(bar, gaps),
    isStopped: stops.some(({ from, to }) => from <= bar.from && to >= Math.min(bar.to, now)),
  }));
  return (/** @type {string} */ name) => {
    const first = history?.changes.find(({ check }) => check === name);
    const began = first && !history?.changes_left_out ? seconds(first.at) : -Infinity;
    return strip(bars.map(({ to, periods, quiet, isStopped }) => {
      if (!first || to <= began) return "none";
      const tone = isStopped && name === "process" ? "off" : worst(periods.map((period) => periodTone(name, period)));
      return tone === "ok" ? quiet : tone;
    }));
  };
}

/** @param {string} name @param {Count} used @param {Count} limit @param {(count: number) => string} show */
function usage(name, used, limit, show = String) {
  return used != null && joined([`${name} ${show(used)}`, limit != null && show(limit)], " of ");
}

/** What a check has to tell besides its verdict. @param {string} name @param {Api.Counts} check @returns {unknown[]} */
function numbersOf(name, check) {
  if (COUNTED_ELSEWHERE.includes(name)) return [];
  if (name === "process") return [(check.recent_starts ?? 0) > 1 && `${check.recent_starts} starts in the last hour`];
  if (name === "error_log") {
    const counts = `${check.errors} errors, ${check.provider} from the provider, ${check.lost_writes} lost writes`;
    return [(check.errors || check.provider || check.lost_writes) && `last ${roughly(check.window_seconds ?? 0)}: ${counts}`];
  }
  if (name === "resources") {
    return [
      usage("memory", check.memory_bytes, check.memory_limit_bytes, bytes),
      usage("descriptors", check.descriptors, check.descriptor_limit),
      usage("threads", check.threads, check.thread_limit),
      usage("children", check.children || null, null),
      check.seconds_to_exhaustion != null && `at a limit in about ${roughly(check.seconds_to_exhaustion)}`,
    ];
  }
  return Object.entries(check).map(([key, value]) => typeof value === "number" && `${key.replaceAll("_", " ")} ${value}`);
}

/** @param {Api.Report} report @param {Tone} tone The check's. */
function platformChips(report, tone) {
  const chips = Object.entries(report.platforms).map(([name, { state }]) => {
    const own = state === "connected" ? "ok" : "warn";
    return h("li", { key: name, class: tone === "none" || state === "disabled" ? "none" : own }, `${name}: ${state}`);
  });
  return chips.length > 0 && h("ul", "chips", chips);
}

/** @param {string} title @param {Api.Check} check @param {Tone} tone @param {number} now */
function checkLine(title, check, tone, now) {
  return h("div", "line", h("b", "", title), h("span", "",
    h("span", "state", check.detail ?? (tone === "none" ? "nothing to judge" : check.status)),
    check.since && h("span", "quiet", ` for\u00a0${roughly(now - seconds(check.since))}`)));
}

/** @param {Subject} subject @param {Scene} scene */
function checksSection(subject, scene) {
  const { report, now, range } = scene;
  const stripOf = checkStrips(subject, scene);
  const present = TITLES.flatMap(([name, title]) => {
    const check = report.readiness.checks[name];
    if (!check || name === "background_queues") return [];
    const tone = name === "process" && subject.condition === "stopped" ? "off" : checkTone(name, check, processState(report) === "alive");
    return [{ name, title, check, tone }];
  });
  present.sort((one, other) => Number(one.check.status === "ok") - Number(other.check.status === "ok"));
  const rows = present.map(({ name, title, check, tone }) => {
    const numbers = joined(numbersOf(name, check), " · ");
    return h("li", { class: tone, key: name, "data-check": name },
      checkLine(title, check, tone, now),
      numbers && h("p", "quiet", capital(numbers)),
      name === "platforms" && platformChips(report, tone),
      stripOf(name));
  });
  return section("checks", "Checks", `last ${rangeOf(range).words}`, h("ul", "card rows", rows), legend(range));
}

/** The checks that the prober last had from a target. @param {Api.Target?} target */
function reportedChecks(target) {
  const isAlive = (target?.checks.process?.status ?? "ok") === "ok";
  return TITLES.flatMap(([name, title]) => {
    const check = target?.checks[name];
    return check && name !== "background_queues" ? [{ name, title, check, tone: checkTone(name, check, isAlive) }] : [];
  });
}

/** @param {Subject} subject @param {Scene} scene */
function reportedChecksSection({ target }, { fleet, now }) {
  const present = reportedChecks(target).sort((one, other) => Number(one.check.status === "ok") - Number(other.check.status === "ok"));
  const rows = present.map(({ name, title, check, tone }) =>
    h("li", { class: proberRuns(fleet) ? tone : "none", key: name, "data-check": name }, checkLine(title, check, tone, now)));
  return rows.length > 0 && section("checks", "Checks", target?.checked_at && `as of ${ago(target.checked_at, now)}`, h("ul", "card rows", rows));
}

/**
 * Each period is a step. The line breaks where the value was unknown.
 * @param {Api.History} history @param {string} level @param {number} top @param {number} now
 */
function plot({ periods, period_seconds: length }, level, top, now) {
  const start = seconds(periods[0].start);
  const x = (/** @type {number} */ at) => ((100 * (Math.min(at, now) - start)) / Math.max(1, now - start)).toFixed(2);
  /** @type {string[][][]} */
  const runs = [];
  let end = -Infinity;
  for (const period of periods) {
    const [at, value] = [seconds(period.start), period[level]];
    if (value == null) continue;
    if (at > end) runs.push([]);
    end = at + length;
    const y = (100 - (100 * value) / top).toFixed(1);
    runs[runs.length - 1].push([x(at), y], [period === periods.at(-1) ? "100" : x(end), y]);
  }
  return runs.length > 0 && h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path", { class: "area", d: runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("") }),
    h("path", { class: "curve", d: runs.map((run) => `M${run.join("L")}`).join("") }));
}

/** @param {Api.Report} report */
function diskWords({ readiness, trends }) {
  const free = readiness.checks.disk?.free_bytes;
  const { seconds_to_full: toFull, growth_bytes_per_hour: growth } = trends?.disk ?? {};
  return [free != null && `${bytes(free)} free`, toFull != null && `growing ${bytes(growth ?? 0)}/h · full in about ${roughly(toFull)}`];
}

/** @param {Scene} scene */
function levelsSection({ report, history, now }) {
  const { disk, background_queues: queues } = report.readiness.checks;
  const periods = history?.periods ?? [];
  /** @type {(level: string, label: string, value: string | undefined, words: unknown[], top: number) => Child} */
  const row = (level, label, value, words, top) => h("li", { class: "card", key: level },
    h("div", "line", h("b", "", label), h("span", value ? "" : "quiet", value ?? "unknown")),
    h("p", "quiet", joined(words, " · ")),
    history && periods.length > 1 && plot(history, level, top, now));
  const used = disk?.used_percent == null ? undefined : percent(disk.used_percent);
  const queueRows = QUEUES.map(([level, label]) => {
    const peak = Math.max(0, ...periods.map((period) => period[level] ?? 0));
    const { direction, change_per_minute: change } = report.trends?.[level] ?? {};
    const trend = direction === "steady" ? direction : direction && `${direction} by ${Math.abs(change ?? 0)} a minute`;
    return (queues?.[level] != null || peak > 0) && row(level, label, queues?.[level]?.toString(), [trend, peak && `peak ${peak}`], Math.max(peak, 4));
  });
  return section("levels", "Disk and queues", periods.length > 1 && `last ${roughly(now - seconds(periods[0].start))}`,
    h("ul", "tiles", row("disk_used_percent", "Disk used", used, diskWords(report), 100), queueRows));
}
