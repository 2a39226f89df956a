// The types of the page's scripts. openapi/openapi.json describes each field. This file is not served.

/** As openapi/src/meaning.rs declares it. `judges` is only for a detail: whether a check that is ok with it has proof. */
interface Meaning {
  severity: Severity;
  effect: "echoes" | "explains" | "pages" | "pages_once" | "loses_data" | "blocks_restart" | "restart_may_help" | "needs_restart" | "needs_new_process" | "independent" | "own_fault";
  advice: string;
  commands: string[];
  judges?: boolean;
}
type Meanings = Record<string, Meaning | undefined> & { unknown: Meaning };

/** From routes/page.rs: what each phrase means. */
declare const DETAILS: Meanings;
declare const PROBLEMS: Meanings;
declare const OBSTACLES: Meanings;
/** From routes/page.rs: the detail of a home that has no gateway, and the problem that `channels` says more of. */
declare const NO_GATEWAY: string;
declare const CHANNEL_FAILING: string;
/** From routes/page.rs: the platform of a sidecar that has no gateway, and the kind of a target that finds others. */
declare const FLEET_ONLY: string;
declare const DISCOVERY: string;
/** From routes/page.rs: each check's key and title, the gravest subject first. */
declare const TITLES: [string, string][];

type Severity = "passing" | "intended" | "unknown" | "minor" | "major" | "grave";
/** `off` is for what someone wanted, and `none` for what is not known. */
type Tone = "ok" | "warn" | "bad" | "off" | "none";
/** How a subject is. */
type Condition = Api.TargetState | "draining" | "unready" | "paused" | "unwatched";
type Count = number | null | undefined;

declare namespace Api {
  type TargetState = "up" | "degraded" | "starting" | "restarting" | "hung" | "down" | "stopped" | "unknown";
  type ProcessState = "alive" | "starting" | "hung" | "stopped" | "dead" | "unknown";
  type Bound = "exact" | "up to" | "at least" | "unknown";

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
    state?: ProcessState;
    platforms?: string[];
  }
  interface History {
    period_seconds: number;
    periods: Period[];
    to: string;
    changes: Change[];
    changes_left_out: number;
    usage?: { date: string; tokens: number; cost: number | null }[];
    unknown: { from: string; to: string }[];
    uptime: Record<string, { percent: number | null; unknown_seconds: number }>;
  }

  interface Fault {
    check: string;
    detail?: string | null;
    platforms?: string[];
  }
  interface Told {
    told: string[];
    not_yet_told: string[];
  }
  interface Episode extends Told {
    kind: "fault" | "stopped" | "unwatched" | "unknown";
    started_at: string;
    ended_at: string | null;
    seconds: number;
    bound: Incident["down_bound"];
    fault: Fault | null;
    problem: string | null;
    acknowledged: boolean;
  }
  interface Incident extends Told {
    id: string;
    started_at: string;
    ended_at: string | null;
    down_seconds: number;
    down_bound: Bound;
    cause: "died" | "hung" | "failed its check" | "stalled in a start or stop" | "silent" | "degraded" | "restarted by something else" | "lost data" | "unknown";
    death: string | null;
    faults: Fault[];
    action: string | null;
    attempts: number;
    obstacle: string | null;
    outcome: "open" | "recovered" | "stopped" | "unknown";
    acknowledged: boolean;
  }
  interface Target {
    name: string;
    kind: string;
    home_id: string | null;
    state: TargetState;
    since: string | null;
    checked_at: string | null;
    faults: Fault[];
    problems: string[];
    obstacle: string | null;
    restart_at: string | null;
    work: Counts | null;
    checks: Record<string, Check | undefined>;
    usage: Counts | null;
    restarts_left: Count;
    restarts_allowed: Count;
    paused_until: string | null;
    muted_until: string | null;
    uptime: Counts;
    watched_seconds: Count;
    newest_snapshot: string | null;
    incidents: Incident[];
    episodes: Episode[];
    listed_since: string | null;
  }
  interface Fleet {
    prober: { state: string; last_run: string | null; interval_seconds: Count; faults: number; problems: string[] };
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
}

/** A target of the prober, the sidecar's own gateway, or both at once. */
interface Subject {
  name: string;
  kind: string;
  link: string;
  target: Api.Target | null;
  isOwn: boolean;
  condition: Condition;
  verdict: Verdict;
  since: number | null;
}

/** Something that a person can do. */
interface Step {
  key: string;
  words: string;
  commands: string[];
}

/** One line of the timeline. */
interface Happening extends Span {
  key: string;
  kind: "outage" | "fault" | "stop" | "unknown";
  tone: Tone;
  /** As in "down 14 s" and "killed. Restarted." Few lines are shown, so these are made on demand. */
  words: () => [what: string, why: string];
  /** For how long it had the subject down. */
  down?: { length: number; bound: Api.Bound };
  /** For a fault in the prober's record: the check that was degraded. */
  check?: string;
  subject: Subject;
  incident?: string;
}
