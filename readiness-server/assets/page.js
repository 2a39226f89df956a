// Chooses the view, draws it, and follows what the reader does.

const FIRST_ROWS = { targets: 20, timeline: 10 };
const MORE_ROWS = 100;

/** What the reader has chosen. The address holds the target. */
const choices = { range: "24h", shown: { ...FIRST_ROWS }, copied: "" };

/** @param {Verdict} verdict @param {Child} below */
function showVerdict({ tone, headline, summary }, below = null, name = "") {
  byId("verdict").className = tone;
  patch(byId("headline"), headline);
  patch(byId("summary"), summary);
  patch(byId("digest"), below);
  const title = joined([headline, name, "Agent status"], " · ");
  if (document.title !== title) document.title = title;
}

/** Ages are on the sidecar's clock, so a phone's wrong one doesn't matter. @returns {Scene?} */
function present() {
  const { report, ready, history, fleet } = answers;
  if (!report || fleet === undefined) return null;
  const now = Math.max(...[report.checked_at, history?.to].map((time) => (time ? seconds(time) : 0)));
  const { range } = choices;
  const from = now - rangeOf(range).length;
  return { report, ready, history: answers.historyRange === range ? history : null, fleet, now, range, from };
}

/** @param {Subject} subject @param {Api.Fleet?} fleet */
function subjectVerdict({ verdict, isOwn }, fleet) {
  if (verdict.tone !== "ok") return verdict;
  return wellVerdict(isOwn ? "The gateway is up and taking work." : "It was up at the prober's last check.", fleet);
}

function draw() {
  if (!session) return;
  const [scene, doubt] = [present(), doubtNow()];
  document.body.classList.toggle("doubt", Boolean(doubt));
  const subjects = scene ? subjectsOf(scene) : [];
  const name = new URLSearchParams(location.hash.slice(1)).get("target");
  const chosen = subjects.find(({ link, target }) => (name === null ? link === location.hash : target?.name === name));
  const stray = name !== null && !chosen && notice("none", `No target is named “${name}”.`, "This is all that the sidecar knows of.");
  patch(byId("notices"), contactNotice(), scene && [proberNotices(scene), stray]);
  if (!scene) return showVerdict(doubt ?? verdictOf("none", "Checking…", "Asking the sidecar."));

  const subject = subjects.length === 1 ? subjects[0] : chosen;
  const shown = subject ? [subject] : subjects;
  const lines = timelineOf(shown, scene);
  const verdict = subject ? subjectVerdict(subject, scene.fleet) : fleetVerdict(subjects, scene.fleet);
  const jump = lines.length > 0 && [" ", h("button", { type: "button", class: "link", "data-jump": "timeline-title" }, "See what happened")];
  showVerdict(doubt ?? verdict, scene.history && shown.length > 0 && [digest(shown, lines, scene), jump], subject?.name);
  patch(byId("place"),
    subject && subjects.length > 1 && [h("a", { href: "#" }, "All targets"), h("span", { class: "quiet", "aria-hidden": "true" }, "/")],
    h("b", "", subject?.name ?? "All targets"),
    subject && subject.kind !== subject.name && h("span", "quiet", subject.kind));
  byId("controls").hidden = Boolean(subject);
  patch(byId("range"), !subject && rangeButtons(scene.range));
  patch(byId("view"), subject ? targetView(subject, lines, scene) : fleetView(subjects, lines, scene));
  const zone = CLOCK.resolvedOptions().timeZone;
  patch(byId("updated"), "Checked at ", new Date(scene.now * 1000).toLocaleTimeString("en-GB"), `. Times are in ${zone}.`);
}

/** Leaves nothing of what a token has shown. */
function clear() {
  for (const id of ["notices", "view", "range", "updated"]) patch(byId(id));
  patch(byId("place"), h("b", "", "Agent status"));
  byId("controls").hidden = true;
  document.title = "Agent status";
}

/** Over plain HTTP a browser has no clipboard to offer, so the text is selected too. @param {HTMLElement} button */
async function copy(button) {
  const text = button.dataset.copy ?? "";
  getSelection()?.selectAllChildren(button.previousElementSibling ?? button);
  const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  if (!isCopied && !document.execCommand("copy")) return;
  choices.copied = text;
  draw();
  setTimeout(() => {
    choices.copied = "";
    draw();
  }, 3000);
}

/** @param {"targets" | "timeline"} list */
function showMore(list) {
  const first = choices.shown[list];
  choices.shown[list] += MORE_ROWS;
  draw();
  // The button has moved far down, or gone.
  const row = byId(list).querySelectorAll("li")[first];
  (row?.querySelector("a") ?? byId(`${list}-title`)).focus({ preventScroll: true });
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (!button) return;
  const { range, more, jump } = button.dataset;
  if (button.dataset.copy) copy(button);
  if (more === "targets" || more === "timeline") showMore(more);
  if (jump) {
    byId(jump).scrollIntoView();
    byId(jump).focus();
  }
  if (range) {
    choices.range = range;
    draw();
    askWhatIsDue();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || byId("controls").hidden) return;
  event.preventDefault();
  byId("filter").focus();
});

byId("controls").addEventListener("input", () => {
  choices.shown = { ...FIRST_ROWS };
  draw();
});

addEventListener("hashchange", () => {
  choices.shown.timeline = FIRST_ROWS.timeline;
  draw();
  scrollTo(0, 0);
  byId("headline").focus({ preventScroll: true });
});
