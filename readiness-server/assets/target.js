// The view of one target. The sidecar's own gateway has the past of its checks as well.

const WORK_CHECKS = ["turns", "deliveries", "jobs"];

/** @param {Subject} subject @param {Api.Counts} turns @param {Api.Fault[]} faults @returns {[Tone, string]} */
function workVerdict({ verdict, condition }, turns, faults) {
  if (verdict.tone === "none") return ["none", "Cannot tell"];
  if (!isServing(condition)) return ["none", "No work is getting done"];
  if (faults.length) return ["warn", turns.answered ? "Some work is failing" : "Work is failing"];
  if (turns.answered) return ["ok", "Work is getting done"];
  if (turns.failed) return ["warn", "No recent message was answered"];
  return ["none", turns.waiting ? "Working on a message" : "Idle: no recent messages"];
}

/** @param {Subject} subject @param {Scene} scene */
function workSection(subject, { report }) {
  const checks = subject.isOwn ? report.readiness.checks : {};
  /** @type {(Api.Counts | null | undefined)[]} */
  const [turns, replies, jobs] = [subject.isOwn ? checks.turns : subject.target?.work, checks.deliveries, checks.jobs];
  if (!turns && !replies && !jobs) return null;
  const faults = (subject.isOwn ? faultsOf(report) : (subject.target?.faults ?? [])).filter(({ check }) => WORK_CHECKS.includes(check));
  const [tone, words] = workVerdict(subject, turns ?? {}, faults);
  /** @type {(counts: Api.Counts | null | undefined, always: string, ...others: string[]) => string} */
  const tally = (counts, always, ...others) =>
    joined([counts?.[always] != null && `${counts[always]} ${always}`, ...others.map((key) => counts?.[key] && `${counts[key]} ${key}`)], ", ");
  const rows = [
    ["Messages", joined([tally(turns, "answered", "failed", "waiting", "stuck"), turns?.oldest_wait_seconds && `for ${roughly(turns.oldest_wait_seconds)}`], " ")],
    ["Replies", tally(replies, "delivered", "failed", "stuck")],
    ["Jobs", tally(jobs, "enabled", "running", "failed", "undelivered", "overdue", "stuck")],
  ];
  return section("work", "Work", turns?.window_seconds && `last ${exactly(turns.window_seconds)}`, h("ul", "card rows",
    h("li", tone, h("b", "state dot", words), faults.length > 0 && h("p", "quiet", sentences(faults.map(faultWords)))),
    rows.map(([label, counts]) => counts && fact(label, counts))));
}

/** @param {Subject} subject @param {Scene} scene */
function uptimeSection(subject, scene) {
  const { words, length } = rangeOf(scene.range);
  const uptime = !subject.target && scene.history?.uptime[scene.range];
  const watched = uptime ? length - uptime.unknown_seconds : (subject.target?.watched_seconds ?? length);
  return section("uptime", "Uptime", watched < 0.95 * length && `watched for ${roughly(watched)} of the ${words}`, h("div", "card",
    rangeButtons(scene.range, (range) => h("b", "", percent(uptimeOf(subject, range)))),
    subjectStrip(subject, scene),
    h("p", { class: "line quiet", "aria-hidden": "true" }, h("span", "", `${words} ago`), h("span", "", "now"))));
}

/** @param {Subject} subject @param {Happening[]} lines @param {Scene} scene */
function targetView(subject, lines, scene) {
  const checks = subject.isOwn ? checksSection(subject, scene) : reportedChecksSection(subject, scene);
  return h("div", { key: subject.link },
    adviceSection(subject, scene),
    uptimeSection(subject, scene),
    h("div", "columns",
      h("div", "", timelineSection([subject], lines, false, scene), workSection(subject, scene), proberSection(scene, subject)),
      checks && h("div", "", checks)),
    usageSection(subject, scene),
    subject.isOwn && levelsSection(scene));
}
