// The types of the page's scripts. openapi/openapi.json describes each field. This file is not served.

/** From routes/page.rs: what each detail means. */
declare const DETAILS: Record<string, { advice: string; commands: string[]; severity: Severity; judges: boolean } | undefined>;
/** From routes/page.rs: each check's key and title, the gravest subject first. */
declare const TITLES: [string, string][];

type Severity = "passing" | "intended" | "unknown" | "minor" | "major" | "grave";
/** `off` is for what someone wanted, and `none` for what is not known. */
type Tone = "ok" | "warn" | "bad" | "off" | "none";
type Count = number | null | undefined;

declare namespace Api {
  interface Check {
    status: string;
    detail?: string;
    other_profile?: boolean;
    since?: string | null;
  }
  /** A check's numbers, by the names of its fields. */
  type Counts = Record<string, Count>;
  interface Report {
    platform: string;
    version: string | null;
    home_id: string | null;
    checked_at: string | null;
    gateway_state: string;
    platforms: Record<string, { state: string }>;
    readiness: { checks: Record<string, (Check & Counts & { state?: string; failing_platforms?: string[] }) | undefined> };
    trends?: Record<string, (Counts & { direction?: string }) | null>;
  }

  type Period = { start: string; degraded: Record<string, string | undefined>; not_judged: string[] } & Counts;
  interface Change {
    at: string;
    until: string | null;
    check: string;
    status: string;
    detail?: string;
    state?: string;
    platforms?: string[];
  }
  interface History {
    period_seconds: number;
    periods: Period[];
    to: string;
    changes: Change[];
    changes_left_out: number;
    unknown: { from: string; to: string }[];
    uptime: Record<string, { percent: number | null; up_seconds: number; down_seconds: number; stopped_seconds: number }>;
  }

  interface Fault {
    check: string;
    detail?: string | null;
    platforms?: string[];
  }
  interface Incident {
    id: string;
    started_at: string;
    ended_at: string | null;
    down_seconds: number;
    cause: string;
    death: string | null;
    faults: Fault[];
    action: string | null;
    attempts: number;
    obstacle: string | null;
    outcome: string;
    told: string[];
    not_yet_told: string[];
  }
  interface Target {
    name: string;
    kind: string;
    home_id: string | null;
    state: string;
    since: string | null;
    checked_at: string | null;
    faults: Fault[];
    problems: string[];
    obstacle: string | null;
    work: Counts | null;
    restarts_left: Count;
    restarts_allowed: Count;
    paused_until: string | null;
    muted_until: string | null;
    uptime: Counts;
    watched_seconds: Count;
    newest_snapshot: string | null;
    incidents: Incident[];
  }
  interface Fleet {
    prober: { state: string; last_run: string | null; interval_seconds: Count; faults: number };
    channels: { kind: string; state: string; waiting: number; last_sent: string | null }[];
    targets: Target[];
  }
}

/** What an element should be. `key` finds it again among its siblings. */
interface Sketch {
  tag: string;
  attributes: Record<string, string | undefined>;
  children: Child[];
}
type Child = Sketch | string | number | false | null | undefined | Child[];

interface Span {
  from: number;
  to: number;
}

interface Verdict {
  tone: Tone;
  headline: string;
  summary: string;
}

/** What the views are drawn from. Times are Unix seconds on the sidecar's clock. */
interface Scene {
  report: Api.Report;
  ready: boolean;
  /** Null until that of the chosen range has come. */
  history: Api.History | null;
  /** Null where there is no such route. */
  fleet: Api.Fleet | null;
  now: number;
  range: string;
  /** The start of the range. */
  from: number;
  /** /fleet may leave out any target's incidents before this. */
  listedFrom: number;
}

/** A target of the prober, the sidecar's own gateway, or both at once. */
interface Subject {
  name: string;
  kind: string;
  link: string;
  target: Api.Target | null;
  isOwn: boolean;
  verdict: Verdict;
  since: number | null;
}

/** One line of the timeline. */
interface Happening extends Span {
  key: string;
  tone: Tone;
  /** As in "down 14 s" and "killed. Restarted." Few lines are shown, so these are made on demand. */
  words: () => [what: string, why: string];
  /** For how long it had the subject down. */
  down: number;
  subject: Subject;
  incident?: string;
}
