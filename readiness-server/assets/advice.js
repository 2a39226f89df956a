// What a person should do, and the command that does it. The page itself changes nothing.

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

/** Advice has its commands between backticks. @param {string} words */
const prose = (words) => words.split("`").map((part, n) => (n % 2 ? h("kbd", "", part) : part));

/** @param {Subject} subject @param {Scene} scene */
function restartWords({ target, condition }, { fleet, now }) {
  if (!target?.restart_at || !proberRuns(fleet) || !["down", "hung"].includes(condition)) return "";
  const left = Math.ceil(seconds(target.restart_at) - now);
  return left > 0 ? `A restart is ${exactly(left)} away.` : "A restart is due at the prober's next check.";
}

/** @param {Subject} subject @param {Scene} scene @returns {Step[]} */
function stepsFor(subject, scene) {
  const [{ target, isOwn, condition }, { report, fleet, now }] = [subject, scene];
  /** @type {(words: string, subcommands: string[], key?: string) => Step} */
  const step = (words, subcommands, key = words) => ({
    key,
    words,
    // With no prober, the sidecar's own check prints the cause, which no route reveals.
    commands: target ? subcommands.map((it) => proberCommand(it, target, fleet)) : ["readiness-server check"],
  });
  /** @type {(name: string, meaning: Meaning) => Step} */
  const mend = (name, meaning) => step(`${sentences([name])} ${meaning.advice}`, meaning.commands.length ? meaning.commands : ["status"]);
  // A person who started it now would race the prober, or undo a stop.
  const isInHand = target && (proberRuns(fleet) || condition === "stopped");
  const mends = (isOwn ? faultsOf(report) : (target?.faults ?? [])).flatMap((fault) => {
    const meaning = meaningOf(DETAILS, fault.detail);
    return isInHand && fault.check === "process" && meaning.effect !== "blocks_restart" ? [] : [mend(faultWords(fault), meaning)];
  });
  if (!target) return mends;
  const restart = restartWords(subject, scene);
  const steps = [
    restart && step(restart, target.obstacle ? [] : ["logs"], "restart"),
    condition === "restarting" && step("A restart is under way. There is nothing to do yet.", ["status"]),
    condition === "stopped" && step("Start it when it is wanted again.", ["start"]),
    target.obstacle && mend(target.obstacle, meaningOf(OBSTACLES, target.obstacle)),
    ...target.problems.map((problem) => mend(problem, meaningOf(PROBLEMS, problem))),
    ...mends,
    target.paused_until && step(`Restarts are paused until ${when(seconds(target.paused_until), now)}.`, ["resume"]),
    target.muted_until && step(`Pages are muted until ${when(seconds(target.muted_until), now)}.`, ["resume"]),
  ].flatMap((it) => it || []);
  const isUnexplained = !steps.length && needsAttention(subject) && condition !== "unwatched";
  return isUnexplained ? [step("See what the prober has found, and what it will do next.", ["status"])] : steps;
}

/** @param {Subject} subject @param {Scene} scene */
function adviceSection(subject, scene) {
  const steps = stepsFor(subject, scene).map(({ key, words, commands }) => h("li", { key }, h("p", "", prose(words)), commands.map(command)));
  return steps.length > 0 && section("advice", "What to do", "", h("ul", "card rows", steps));
}

/** @param {Tone | "bad loud"} tone @param {string} title @param {string} words @param {string} [line] A command. */
function notice(tone, title, words, line) {
  return h("div", { class: `notice ${tone}`, key: title }, h("p", "", h("strong", "", title), " ", prose(words)), line && command(line));
}

/** The faults of the watchdog itself. They hold no running time, or a screen reader would repeat them. @param {Scene} scene */
function proberNotices({ fleet, now }) {
  if (!fleet) return [];
  const { state, last_run: lastRun, problems } = fleet.prober;
  const failing = fleet.channels.filter((channel) => channel.state === "failing").map((channel) => channel.kind);
  const last = lastRun ? `It last ran ${when(seconds(lastRun), now)}. ` : "";
  return [
    state === "overdue" && notice("bad loud", "The prober has stopped running.", `${last}Nothing is being restarted, and nobody is paged.`, "prober doctor"),
    state === "unreadable" && notice("warn", "The prober's summary cannot be read.", "The sidecar's log says why."),
    problems.filter((problem) => problem !== CHANNEL_FAILING || !failing.length).map((problem) => {
      const meaning = meaningOf(PROBLEMS, problem);
      return notice("warn", `The prober has a fault: ${problem}.`, meaning.advice, `prober ${meaning.commands[0] ?? "doctor"}`);
    }),
    failing.length > 0 && notice("bad", "Pages are not getting out.", `They are failing on ${named(failing)}.`, "prober notify-test"),
  ];
}
