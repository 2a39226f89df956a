// What a person should do, and the command that does it. The page itself changes nothing.

/** @typedef {[words: string, ...subcommands: string[]]} Step */

/** By the obstacles and the problems of /fleet. @type {Map<string, Step>} */
const STEPS = new Map([
  ["restart failed", ["A restart did not bring it back. Read why, then try again.", "logs", "restart"]],
  ["crash loop", ["It has crashed until its restart budget was spent. Mend the cause, then refill the budget.", "logs", "reset"]],
  ["restart blocked", ["A restart would fail. The prober restarts it as soon as the cause is mended.", "status"]],
  ["cannot be restarted", ["The prober has no way to restart it.", "doctor"]],
  ["cooling down", ["The last restart was too recent for another. To restart it now:", "restart"]],
  ["held off", ["The prober is waiting for something to end before it restarts it.", "status"]],
  ["planned restart overdue", ["An announced restart has not ended in time.", "logs"]],
  ["unsettled", ["Its state keeps changing, and it has not been up for a long time.", "logs"]],
  ["snapshot failing", ["It has no fresh snapshot. Make one, and see why that fails.", "backup"]],
  ["restore unfinished", ["A restore was begun and could not be finished.", "status"]],
  ["work check failing", ["Its check of real work has failed.", "status"]],
  ["sidecar not answering", ["Its sidecar gives the prober no report.", "doctor"]],
  ["platform lost in a restart", ["It came back from a restart without one of its platforms.", "logs"]],
  ["error burst", ["It has logged many errors in a short time.", "logs"]],
  ["host check failing", ["A check of the host fails.", "status"]],
  ["at its usage limit", ["It has reached a limit of its plan, which a restart would not lift.", "status"]],
  ["logged out", ["It must be logged in again, in its own terminal.", "status"]],
  ["waiting on a dialog", ["It is waiting for an answer in its own terminal.", "status"]],
  ["message unanswered", ["It has left a message unanswered.", "status"]],
  ["paused on purpose", ["Run the gateway's own resume command when it should work again."]],
  ["state not saved", ["The prober cannot save its state.", "doctor"]],
]);

/** @param {string} word */
const shellWord = (word) => (/^[\w.=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {string} subcommand @param {Api.Target?} target @param {Api.Fleet?} fleet */
function proberCommand(subcommand, target, fleet) {
  if (!target || fleet?.targets.length === 1 || subcommand === "doctor") return `prober ${subcommand}`;
  return `prober ${subcommand} --target${target.name.startsWith("-") ? "=" : " "}${shellWord(target.name)}`;
}

/** @param {string} text */
function command(text) {
  const button = { type: "button", "data-copy": text, "aria-label": `Copy ${text}` };
  return h("div", { class: "command", key: text }, h("code", "", text), h("button", button, choices.copied === text ? "Copied" : "Copy"));
}

/** @param {Subject} subject @param {Scene} scene @returns {[words: string, ...commands: string[]][]} */
function stepsFor({ target, isOwn, verdict }, { report, fleet, now }) {
  /** @type {(step: Step) => Step} */
  const spelled = ([words, ...subcommands]) => [words, ...subcommands.map((it) => proberCommand(it, target, fleet))];
  const isStopped = verdict.headline === "Stopped on purpose";
  const faults = (isOwn ? faultsOf(report) : (target?.faults ?? [])).filter(({ check, detail }) =>
    !echoesProcess(check, detail) && !(check === "process" && (isStopped || target?.obstacle)));
  const mends = faults.map((fault) => {
    const { advice = "", commands: [remedy = "status"] = [] } = DETAILS[fault.detail ?? ""] ?? {};
    const words = `${sentences([faultWords(fault)])} ${advice.replaceAll("`", "")}`;
    // With no prober, the sidecar's own check prints the cause, which no route reveals.
    return target ? spelled([words, remedy]) : /** @type {Step} */ ([words, "readiness-server check"]);
  });
  if (!target) return mends;
  /** @type {(Step | undefined | false | null | "")[]} */
  const steps = [
    ...[target.obstacle ?? "", ...target.problems].map((phrase) => STEPS.get(phrase)),
    isStopped && ["Start it when it is wanted again.", "start"],
    target.paused_until && [`Restarts are paused until ${when(seconds(target.paused_until), now)}.`, "resume"],
    target.muted_until && [`Pages are muted until ${when(seconds(target.muted_until), now)}.`, "resume"],
  ];
  const all = [...steps.flatMap((step) => (step ? [spelled(step)] : [])), ...mends];
  const isUnexplained = !all.length && verdict.tone !== "ok" && verdict.headline !== "Not watched";
  return isUnexplained ? [spelled(["See what the prober has found, and what it will do next.", "status"])] : all;
}

/** @param {Subject} subject @param {Scene} scene */
function adviceSection(subject, scene) {
  const steps = stepsFor(subject, scene).map(([words, ...commands]) => h("li", { key: words }, h("p", "", words), commands.map(command)));
  return steps.length > 0 && section("advice", "What to do", "", h("ul", "card rows", steps));
}

/** @param {Tone | "bad loud"} tone @param {string} title @param {string} words @param {string} [line] A command. */
function notice(tone, title, words, line) {
  return h("div", { class: `notice ${tone}`, key: title }, h("p", "", h("strong", "", title), " ", words), line && command(line));
}

/** The faults of the watchdog itself. They hold no running time, or a screen reader would repeat them. @param {Scene} scene */
function proberNotices({ fleet, now }) {
  if (!fleet) return [];
  const { state, last_run: lastRun, faults } = fleet.prober;
  const failing = fleet.channels.filter((channel) => channel.state === "failing").map((channel) => channel.kind);
  const last = lastRun ? `It last ran ${when(seconds(lastRun), now)}. ` : "";
  return [
    state === "overdue" && notice("bad loud", "The prober has stopped running.", `${last}Nothing is being restarted, and nobody is paged.`, "prober doctor"),
    state === "unreadable" && notice("warn", "The prober's summary cannot be read.", "The sidecar's log says why."),
    faults > 0 && notice("warn", "The prober has a fault of its own.", "Its config may be broken.", "prober doctor"),
    failing.length > 0 && notice("bad", "Pages are not getting out.", `They are failing on ${named(failing)}.`, "prober notify-test"),
  ];
}
