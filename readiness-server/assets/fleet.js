// The list of all targets. Only the rows that are shown are drawn, so a long list costs little.

/** Every word must be found in its name, its kind, its state or what is wrong. @param {Subject[]} subjects */
function filtered(subjects) {
  const words = field("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  return subjects.filter((subject) => {
    const { name, kind, verdict, target } = subject;
    const text = [name, kind, verdict.headline, verdict.summary, ...holds(target)].join(" ").toLowerCase();
    return words.every((word) => text.includes(word)) && (!field("troubled").checked || needsAttention(subject));
  });
}

/** @param {Api.Target?} target */
const holds = (target) => [target?.paused_until && "paused", target?.muted_until && "muted"].filter(Boolean);

/** @param {Subject} subject @param {Scene} scene */
function targetRow(subject, scene) {
  const { name, kind, link, verdict, since, target } = subject;
  const work = subject.isOwn ? scene.report.readiness.checks.turns : target?.work;
  const turns = joined([work?.answered && `${work.answered} answered`, work?.failed && `${work.failed} failed`], ", ");
  const judged = subject.isOwn || !proberRuns(scene.fleet) ? [] : reportedChecks(target).filter(({ tone }) => tone !== "none");
  const checks = judged.length > 0 && `${judged.filter(({ tone }) => tone === "ok").length} of ${counted(judged.length, "check")} ok`;
  const why = joined([verdict.summary, restartWords(subject, scene)], " ");
  return h("li", { class: verdict.tone, key: link },
    h("div", "line",
      h("a", { class: "dot", href: link }, name),
      h("span", "", h("span", "state", verdict.headline), since && h("span", "quiet", ` for\u00a0${exactly(scene.now - since)}`))),
    why && h("p", "why", why),
    subjectStrip(subject, scene),
    h("p", "line quiet",
      h("span", "", joined([kind, ...holds(target), checks, turns, spentWords(usageOf(subject, scene))], " · ")),
      h("span", "", uptimeOf(subject, scene.range) == null ? "no uptime yet" : `${percent(uptimeOf(subject, scene.range))} up`)));
}

/** @param {Subject[]} subjects @param {Happening[]} lines @param {Scene} scene */
function fleetView(subjects, lines, scene) {
  const matches = filtered(subjects);
  const shown = matches.slice(0, choices.shown.targets);
  const wanted = new Set(matches);
  const count = matches.length === subjects.length ? "worst first" : `${matches.length} of ${subjects.length.toLocaleString("en-GB")}`;
  return h("div", { class: "columns", key: "fleet" },
    h("div", "", section("targets", "Targets", h("span", { role: "status" }, count),
      h("div", "card",
        h("ul", "rows", shown.map((subject) => targetRow(subject, scene))),
        !matches.length && h("p", "empty", "No target matches."),
        moreButton("targets", matches.length - shown.length)),
      legend(scene.range))),
    h("div", "", timelineSection(matches, lines.filter(({ subject }) => wanted.has(subject)), true, scene), fleetUsageSection(matches, scene), proberSection(scene)));
}
