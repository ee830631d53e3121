// Keeps every [data-live] region current over one WebSocket.
import { localise } from "./times.js";

const ACCESS_CHANGED = 4403;
const SILENCE_MS = 10000;
const TOUCH_HOLD_MS = 2000;
const regions = new Map([...document.querySelectorAll("[data-live]")].map((each) => [each.dataset.live, each]));
const held = new Map();
const stale = new Set();
const title = document.title;
let pointer = {};
let failures = 0;

// What the viewer has opened or ticked is theirs, and no update changes it.
const viewersOwn = new Set(["checked", "aria-expanded", "tabindex"]);
const callbacks = {
  beforeNodeMorphed: (old, fresh) => !old.hasAttribute?.("data-keep") && !old.isEqualNode(fresh),
  beforeAttributeUpdated: (name) => !viewersOwn.has(name),
};

function morph(old, fresh) {
  Idiomorph.morph(old, [...fresh.childNodes], { morphStyle: "innerHTML", callbacks });
}

function mustHoldStill(region) {
  const holdMs = Number(region.querySelector("[data-steady]")?.dataset.steady);
  if (!holdMs) return false;
  if (region.querySelector("input:checked")) return true;
  return pointer.region === region && Date.now() - pointer.at < (pointer.touch ? TOUCH_HOLD_MS : holdMs);
}

const rowsOf = (root) => [...root.querySelectorAll("[data-steady] tr[id]")];
const orderOf = (root) => rowsOf(root).map((row) => row.id).join();

// A row that moves or changes its buttons drops the focus, and the next key would reach another row.
function refocus(element, row) {
  if (!row || document.activeElement !== document.body) return;
  const target = element.isConnected ? element : document.getElementById(row.id)?.querySelector("a.name");
  target?.focus({ preventScroll: true });
}

function show(region, html) {
  const focused = document.activeElement;
  const focusedRow = focused.closest("tr[id]");
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  const fresh = template.content;
  localise(fresh);
  held.delete(region);
  if (mustHoldStill(region) && orderOf(region) !== orderOf(fresh)) {
    held.set(region, html);
    for (const row of rowsOf(region)) {
      const newer = fresh.getElementById(row.id);
      if (newer) morph(row, newer);
    }
  } else {
    morph(region, fresh);
  }
  refocus(focused, focusedRow);
  region.classList.toggle("held", held.has(region));
  htmx.process(region);
  countInTitle();
  region.dispatchEvent(new Event("live:shown", { bubbles: true }));
}

function release() {
  for (const [region, html] of [...held]) if (!mustHoldStill(region)) show(region, html);
}

function countInTitle() {
  const count = Number(document.querySelector("[data-attention-count]")?.dataset.attentionCount);
  const icon = document.querySelector('link[rel="icon"]');
  const wanted = count ? icon.dataset.attention : icon.dataset.calm;
  document.title = count ? `(${count}) ${title}` : title;
  if (icon.getAttribute("href") !== wanted) icon.href = wanted;
}

function showConnection() {
  document.getElementById("offline").hidden = !failures && !stale.size;
}

// A refused socket says nothing of why, so a plain request finds out whether the sign-in has ended.
async function reloadIfSignedOut() {
  const response = await fetch("/connect/", { method: "HEAD", redirect: "manual" }).catch(() => null);
  if (response?.type === "opaqueredirect") location.reload();
}

function connect() {
  const query = new URLSearchParams([...regions.keys()].map((address) => ["region", address]));
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live/?${query}`);
  let watchdog = setTimeout(lost, SILENCE_MS);

  function lost({ code } = {}) {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    if (code === ACCESS_CHANGED) return location.reload();
    failures += 1;
    delete document.body.dataset.connected;
    // Leaving the page closes the socket too, which is no loss to report.
    setTimeout(showConnection, 500);
    reloadIfSignedOut();
    setTimeout(connect, Math.min(4000, 250 * 2 ** failures) * (0.5 + Math.random() / 2));
  }

  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(lost, SILENCE_MS);
    const { address, html } = JSON.parse(data);
    failures = 0;
    document.body.dataset.connected = "";
    if (html === null) stale.add(address);
    else if (address) {
      stale.delete(address);
      show(regions.get(address), html);
    }
    showConnection();
  };
}

for (const name of ["pointermove", "pointerdown"]) {
  document.addEventListener(name, ({ target, pointerType }) => {
    const region = target.closest?.("[data-steady]")?.closest("[data-live]");
    pointer = { region, at: Date.now(), touch: pointerType === "touch" };
  });
}
document.documentElement.addEventListener("mouseleave", () => (pointer = {}));
setInterval(release, 200);
if (regions.size) connect();
