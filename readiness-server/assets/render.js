// A report and its history into the page. Text only ever enters as text nodes.

const DAY = 86400;
const STRIP_CELLS = 48;

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(Node|string|false|null|undefined)} children */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** @param {string} name */
const faultTone = (name) => (["process", "state_db"].includes(name) ? "bad" : "warn");

/**
 * Half-hour cells: grey where nothing was seen, tall where the check was degraded.
 * @param {string} name @param {Period[]} periods @param {number} now
 */
function strip(name, periods, now) {
  const width = DAY / STRIP_CELLS;
  const cells = Array.from({ length: STRIP_CELLS }, () => element("i", "none"));
  for (const period of periods) {
    const cell = cells[STRIP_CELLS - 1 - Math.floor(Math.max(0, now - period.at) / width)];
    if (cell && period.degraded[name]) {
      cell.className = faultTone(name);
      cell.title = `${clock(period.at)}: ${period.degraded[name]}`;
    } else if (cell?.className === "none") {
      cell.className = "ok";
    }
  }
  const node = element("div", "strip", ...cells);
  node.setAttribute("role", "img");
  node.setAttribute("aria-label", `Degraded in ${cells.filter((cell) => cell.title).length} of the last 48 half hours`);
  return node;
}

/** @param {string} name @param {Report} report @param {Period[]} periods @param {number} now */
function checkRow(name, report, periods, now) {
  const check = report.readiness.checks[name];
  const ok = check.status === "ok";
  const tone = !ok ? faultTone(name) : check.detail ? "none" : "ok";
  const lasted = check.since ? ` for\u00a0${duration(now - seconds(check.since))}` : "";
  const lastFault = ok && periods.findLast((period) => period.degraded[name]);
  const notes = [facts(name, check), lastFault && `Last fault about ${clock(lastFault.at)}: ${lastFault.degraded[name]}`];
  const advice = !ok && ADVICE[check.detail];
  const chips = Object.entries(name === "platforms" ? report.platforms : {}).map(([platform, { state }]) =>
    state === "connected" ? element("li", "ok", platform) : element("li", "warn", `${platform}: ${state}`));
  const row = element("li", tone,
    element("div", "line",
      element("b", "", NAMES[name]),
      element("span", "", element("span", "state", check.detail ?? check.status), element("span", "quiet", lasted))),
    ...notes.filter(Boolean).map((note) => element("p", "quiet", note)),
    chips.length > 0 && element("ul", "chips", ...chips),
    advice && element("p", "advice", advice),
    strip(name, check.detail === "not reported" ? [] : periods, now));
  row.dataset.check = name;
  return row;
}

/**
 * Each period is a step. The line breaks where the value was unknown.
 * @param {Past} history @param {string} field @param {number} top @param {number} now
 */
function plot(history, field, top, now) {
  const { periods, period_seconds: length } = history;
  const start = periods[0].at;
  const x = (at) => (100 * (Math.min(at, now) - start) / Math.max(1, now - start)).toFixed(2);
  const runs = [];
  let end = -Infinity;
  for (const period of periods.filter((period) => period[field] != null)) {
    if (period.at - end > length / 2) runs.push([]);
    end = period.at + length;
    const y = (100 - 100 * period[field] / top).toFixed(1);
    runs.at(-1).push([x(period.at), y], [period === periods.at(-1) ? 100 : x(end), y]);
  }
  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  svg.append(
    shape("path", { class: "area", d: runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("") }),
    shape("path", { class: "curve", d: runs.map((run) => `M${run.join("L")}`).join("") }));
  return svg;
}

/** @param {Report} report @param {Past} history @param {number} now */
function plotRows(report, history, now) {
  const { disk, background_queues: queues } = report.readiness.checks;
  const row = (label, value, words, field, top) => element("li", "",
    element("div", "line", element("b", "", label), element("span", value == null ? "quiet" : "", value ?? "unknown")),
    words && element("p", "quiet", words),
    history.periods.some((period) => period[field] != null) && plot(history, field, top, now));
  const used = disk.used_percent == null ? null : `${disk.used_percent}%`;
  return [
    row("Disk used", used, diskWords(disk, report.trends?.disk), "disk_used_percent", 100),
    ...Object.entries(QUEUES).map(([field, label]) => {
      const peak = Math.max(0, ...history.periods.map((period) => period[field] ?? 0));
      const words = [queueWords(report.trends?.[field]), peak > 0 && `peak ${peak}`].filter(Boolean).join(" · ");
      return row(label, queues[field]?.toString(), words, field, Math.max(peak, 4));
    }),
  ];
}

/** @param {string} tone @param {string} headline @param {string} summary */
function showVerdict(tone, headline, summary) {
  byId("verdict").className = tone;
  document.title = `${headline} · Gateway status`;
  for (const [id, text] of [["headline", headline], ["summary", summary]]) {
    // A screen reader would announce the same text at each refresh.
    if (byId(id).textContent !== text) byId(id).textContent = text;
  }
}

/**
 * Ages are on the sidecar's clock, so a phone's wrong one doesn't matter.
 * @param {Report} report @param {boolean} ready @param {Past} history
 */
function render(report, ready, history) {
  for (const period of history.periods) period.at = seconds(period.start);
  const now = report.checked_at ? seconds(report.checked_at) : Date.now() / 1000;
  const checks = report.readiness.checks;
  const names = Object.keys(NAMES).filter((name) => checks[name]);
  names.sort((a, b) => Number(checks[a].status === "ok") - Number(checks[b].status === "ok"));
  showVerdict(...verdict(report, ready));
  byId("gateway").textContent = `${report.platform} ${report.version ?? ""}`;
  byId("checks").replaceChildren(...names.map((name) => checkRow(name, report, history.periods, now)));
  byId("plots").replaceChildren(...plotRows(report, history, now));
  byId("span").textContent = history.periods.length ? `${duration(now - history.periods[0].at)} ago to now` : "";
  byId("updated").textContent = `Checked at ${new Date(now * 1000).toLocaleTimeString()}`;
}
