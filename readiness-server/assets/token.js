// The token. A tab keeps its own, and every tab can use one that is remembered.

const KEY = `readiness-token:${location.pathname}`;
/** When "Forget token" was last pressed in any tab. Each tab keeps a copy of the one that it has heeded. */
const FORGOTTEN = `${KEY}:forgotten`;

/** Where to keep a typed token once the sidecar has accepted it. @type {(() => Storage)?} */
let keepIn = null;

/**
 * Storage throws where the browser blocks it. The token then lasts until the page is closed.
 * @template T @param {() => T} action
 */
function stored(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

const savedToken = () => stored(() => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY));

/** Another tab may have remembered another token, which stays. @param {string} token */
function forget(token) {
  stored(() => {
    for (const storage of [sessionStorage, localStorage]) {
      if (storage.getItem(KEY) === token) storage.removeItem(KEY);
    }
  });
}

/** The sidecar tells nobody why it refuses, but a JWT shows its own end. @param {string} token @returns {number?} */
function expiryOf(token) {
  const claims = stored(() => JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))));
  return typeof claims?.exp === "number" && claims.exp > 0 ? claims.exp : null;
}

/** @param {string} token */
function accepted(token) {
  stored(() => {
    if (keepIn) sessionStorage.removeItem(KEY);
    keepIn?.().setItem(KEY, token);
  });
  keepIn = null;
}

/** @param {string} token @param {number} sidecarTime In milliseconds, or NaN. */
function refused(token, sidecarTime) {
  forget(token);
  const other = !keepIn && savedToken();
  if (other && other !== token) return begin(other);
  const [expiry, now] = [expiryOf(token), (sidecarTime || Date.now()) / 1000];
  // The sidecar's time is cut to a second, and may be a second old.
  if (expiry && expiry <= now + 1) return askForToken(`That token expired ${when(expiry, now)}. Make a new one.`);
  askForToken("The sidecar does not know that token. Copy the whole of it, from this server.");
}

/** @param {string} reason */
function askForToken(reason) {
  useToken(null);
  byId("report").hidden = byId("forget").hidden = true;
  byId("login").hidden = false;
  patch(byId("refused"), reason);
  byId("token").focus();
}

/** @param {string} token */
function begin(token) {
  // No header can carry anything else, and fetch's error would pass for a lost sidecar.
  if (!/^[ -~]+$/.test(token)) {
    refused(token, NaN);
    return;
  }
  byId("login").hidden = true;
  byId("report").hidden = byId("forget").hidden = false;
  useToken(token);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = field("token").value.trim().replace(/^bearer\s+/i, "");
  field("token").value = "";
  keepIn = field("remember").checked ? () => localStorage : () => sessionStorage;
  begin(token);
  if (session) byId("headline").focus();
});

/** Drops this tab's token if any tab has forgotten since, even while this one was closed or asleep. Says whether it has. */
const heedForgetting = () => stored(() => {
  const last = localStorage.getItem(FORGOTTEN);
  if (last === null || last === sessionStorage.getItem(FORGOTTEN)) return false;
  sessionStorage.removeItem(KEY);
  sessionStorage.setItem(FORGOTTEN, last);
  return true;
});

byId("forget").addEventListener("click", () => {
  stored(() => [sessionStorage, localStorage].map((storage) => storage.removeItem(KEY)));
  stored(() => localStorage.setItem(FORGOTTEN, String(Date.now())));
  heedForgetting();
  askForToken("");
});

for (const event of ["storage", "pageshow"]) addEventListener(event, () => heedForgetting() && askForToken(""));

/** @param {string} reason Why there is no token, if there is none. */
function resume(reason) {
  const saved = savedToken();
  if (saved) begin(saved);
  else askForToken(reason);
}

/** Trades the code of a sign-in link for a token. The history has the link already, which is why a code works only once. */
function followLink() {
  const code = location.hash.match(/^#sign-in=(.*)/)?.[1];
  if (code === undefined) return false;
  history.replaceState(null, "", location.pathname + location.search);
  fetch("status/sign-in", { method: "POST", headers: { Authorization: `Bearer ${code}` }, signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((response) => response.json())
    .then(({ token }) => {
      if (typeof token !== "string") return resume("That link has been used, or has expired. For another, run: readiness-server link");
      keepIn = () => sessionStorage;
      begin(token);
    }, () => resume("The sidecar did not answer that link. For another, run: readiness-server link"));
  return true;
}

addEventListener("hashchange", followLink);

heedForgetting();
if (!followLink()) resume("");
