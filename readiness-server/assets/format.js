// Numbers and times into words. Times are shown in the device's zone.

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;

/** The ranges of /health/history, and into how many bars a strip divides each. */
const RANGES = new Map([
  ["24h", { words: "24 hours", length: DAY, bars: 48 }],
  ["7d", { words: "7 days", length: 7 * DAY, bars: 42 }],
  ["30d", { words: "30 days", length: 30 * DAY, bars: 60 }],
  ["90d", { words: "90 days", length: 90 * DAY, bars: 45 }],
]);

/** @type {[number, string][]} */
const TIME_UNITS = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [1, "s"]];
/** @type {[number, string][]} */
const BYTE_UNITS = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"]];

const CLOCK = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit" });
const WEEKDAY = new Intl.DateTimeFormat("en-GB", { weekday: "short" });
const SHORT_DATE = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const LONG_DATE = new Intl.DateTimeFormat("en-GB", { weekday: "long", day: "numeric", month: "long" });

/** @param {string} name */
const rangeOf = (name) => RANGES.get(name) ?? { words: name, length: DAY, bars: 48 };

/** In one unit, for a length that is still growing or only a guess. @param {number} length */
function roughly(length) {
  const [size, unit] = TIME_UNITS.find(([size]) => length >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(length / size))}\u00a0${unit}`;
}

/** As the prober's `format_duration` writes it: "45 s", "12 min", "3 h 5 min", "2 d 4 h". @param {number} length */
function exactly(length) {
  if (length < HOUR) return roughly(length);
  const [[large, largeUnit], [small, smallUnit]] = TIME_UNITS.slice(length < 2 * DAY ? 1 : 0);
  const rest = Math.floor((length % large) / small);
  return joined([`${Math.floor(length / large)}\u00a0${largeUnit}`, rest && `${rest}\u00a0${smallUnit}`], " ");
}

/** As the prober's `format_length` writes it. @param {number} length @param {Api.Bound} bound */
function bounded(length, bound) {
  if (bound === "at least" && length < 1) return "an unknown time";
  return joined([(bound === "up to" || bound === "at least") && bound, exactly(length)], " ");
}

/** @param {number} count */
function bytes(count) {
  const [size, unit] = BYTE_UNITS.find(([size]) => count >= size) ?? [1e3, "kB"];
  return `${Number((count / size).toPrecision(3))}\u00a0${unit}`;
}

/** @param {Count} share */
const percent = (share) => (share == null ? "no data" : `${share}%`);

/** Unix seconds. Some browsers refuse more than three decimals. @param {string} timestamp */
const seconds = (timestamp) => Date.parse(timestamp.length > 24 ? `${timestamp.slice(0, 23)}Z` : timestamp) / 1000;

/** "Fri 03:12", or with the date where the weekday would not do. @param {number} time @param {number} now */
function when(time, now) {
  const day = Math.abs(now - time) < 6 * DAY ? WEEKDAY : SHORT_DATE;
  return `${day.format(time * 1000)} ${CLOCK.format(time * 1000)}`;
}

/** @param {number} time @param {number} now */
function dayOf(time, now) {
  const date = LONG_DATE.format(time * 1000);
  return date === LONG_DATE.format(now * 1000) ? `Today, ${date.replace(",", "")}` : date;
}

/** @param {string} timestamp @param {number} now */
const ago = (timestamp, now) => `${roughly(now - seconds(timestamp))} ago`;

/** Leaves out the parts that are empty. @param {unknown[]} parts @param {string} between */
const joined = (parts, between) => parts.filter(Boolean).join(between);

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {(string | false | null | undefined | 0)[]} parts */
const sentences = (parts) => joined(parts.map((part) => part && `${capital(part)}.`), " ");

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString("en-GB")} ${noun}${count === 1 ? "" : "s"}`;

/** "Slack and Telegram". @param {string[]} names */
function named(names) {
  const all = [...new Set(names)].map(capital);
  return joined([all.slice(0, -1).join(", "), all.at(-1)], " and ");
}

/** @param {Span} one @param {Span} other */
const overlap = (one, other) => Math.max(0, Math.min(one.to, other.to) - Math.max(one.from, other.from));

/** Unlike `overlap`, this counts a span of no length. @param {Span} one @param {Span} other */
const touches = (one, other, slack = 0) => one.from <= other.to + slack && other.from <= one.to + slack;

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
