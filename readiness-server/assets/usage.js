// What the sidecar's own gateway has spent, with a bar for each day.

const FEWEST_USAGE_DAYS = 30;
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const UTC_DATE = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** @param {number} usd */
const dollars = (usd) => `${usd.toFixed(2)}\u00a0USD`;
/** @param {number} count */
const tokenCount = (count) => `${COMPACT.format(count)}\u00a0tokens`;

/**
 * One tile: the last 24 hours against their limit, and the days. A day with no usage has no bar.
 * @param {"cost" | "tokens"} figure @param {(amount: number) => string} show @param {Api.Counts} check @param {Scene} scene
 */
function usageTile(figure, show, check, { history, now, range }) {
  const count = Math.max(FEWEST_USAGE_DAYS, rangeOf(range).length / DAY);
  const first = Math.floor(now / DAY) + 1 - count;
  const all = (history?.usage ?? []).map((day) => ({ at: Date.parse(day.date), amount: day[figure] ?? 0 }));
  const days = all.map((day) => ({ ...day, place: day.at / 1000 / DAY - first })).filter(({ place, amount }) => place >= 0 && amount > 0);
  const [inDay, inHour, limit] = [check[`${figure}_last_day`], check[`${figure}_last_hour`], check[`daily_${figure}`]];
  if (inDay == null && !days.length) return null;
  const top = Math.max(...days.map(({ amount }) => amount));
  const bars = days.map(({ at, amount, place }) => {
    const height = Math.max(2, (100 * amount) / top);
    return h("rect", { key: String(at), class: limit != null && amount > limit ? "warn" : "off", x: String(place + 0.1), width: "0.8", y: String(100 - height), height: String(height) },
      h("title", "", `${UTC_DATE.format(at)}: ${show(amount)}`));
  });
  const isOver = inDay != null && limit != null && inDay > limit;
  return h("li", { class: `card ${isOver ? "warn" : ""}`, key: figure, "data-usage": figure },
    h("div", "line", h("b", "", capital(figure)), h("span", isOver ? "state" : "", inDay == null ? "unknown" : `${show(inDay)} in 24\u00a0h`)),
    h("p", "quiet", joined([inHour != null && `${show(inHour)} in the last hour`, limit != null && `limit ${show(limit)}`], " · ")),
    days.length > 0 && [
      h("svg", { viewBox: `0 0 ${count} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, bars),
      h("p", "quiet", `${show(sum(days.map(({ amount }) => amount)))} in ${count} days · highest day ${show(top)}`),
    ]);
}

/** @param {Scene} scene */
function usageSection(scene) {
  const check = scene.report.readiness.checks.usage;
  const tiles = check ? [usageTile("cost", dollars, check, scene), usageTile("tokens", tokenCount, check, scene)] : [];
  return tiles.some(Boolean) && section("usage", "Usage", "a bar is a day in UTC", h("ul", "tiles", tiles));
}
