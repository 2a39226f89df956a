// What gateways have spent. The sidecar's own has a bar for each day.

const FEWEST_USAGE_DAYS = 30;
const TOP_SPENDERS = 5;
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

/** @param {Subject} subject @param {Scene} scene @returns {Api.Counts | null | undefined} */
const usageOf = ({ isOwn, target }, { report }) => (isOwn ? report.readiness.checks.usage : target?.usage);

/** @param {Subject} subject @param {Scene} scene */
function usageSection(subject, scene) {
  const [check, its] = [usageOf(subject, scene), subject.isOwn ? scene : { ...scene, history: null }];
  const tiles = check ? [usageTile("cost", dollars, check, its), usageTile("tokens", tokenCount, check, its)] : [];
  return tiles.some(Boolean) && section("usage", "Usage", subject.isOwn && "a bar is a day in UTC", h("ul", "tiles", tiles));
}

/** The last 24 hours in a few words. @param {Api.Counts | null | undefined} spent */
function spentWords(spent) {
  const { cost_last_day: cost, tokens_last_day: tokens } = spent ?? {};
  return joined([cost != null && dollars(cost), tokens != null && tokenCount(tokens)], ", ");
}

/** The sum over those that report their usage, and who spends the most. @param {Subject[]} subjects @param {Scene} scene */
function fleetUsageSection(subjects, scene) {
  const known = subjects.flatMap((subject) => {
    const spent = usageOf(subject, scene);
    return spent?.tokens_last_day == null ? [] : [{ subject, spent, cost: spent.cost_last_day ?? 0, tokens: spent.tokens_last_day }];
  });
  if (!known.length) return null;
  const isPriced = known.some(({ spent }) => spent.cost_last_day != null);
  const total = { cost_last_day: isPriced ? sum(known.map(({ cost }) => cost)) : null, tokens_last_day: sum(known.map(({ tokens }) => tokens)) };
  const top = known.filter(({ tokens }) => tokens > 0).sort((one, other) => other.cost - one.cost || other.tokens - one.tokens).slice(0, TOP_SPENDERS);
  return section("spending", "Usage", "last 24 hours", h("ul", "card rows",
    fact(`The ${counted(known.length, "gateway")} with figures`, spentWords(total)),
    top.map(({ subject, spent }) => h("li", { class: "line", key: subject.link }, h("a", { href: subject.link }, subject.name), h("span", "", spentWords(spent))))));
}
