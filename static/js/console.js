// Behaviour that markup asks for with data attributes, and the keyboard shortcuts.
import { toast } from "./feedback.js";
import "./live.js";

const clicks = {
  "[data-close]": (button) => button.closest("dialog").close(),
  "[data-dismiss]": (button) => button.parentElement.remove(),
  "[data-open]": (button) => document.getElementById(button.dataset.open).showModal(),
  "[data-href]": (element) => location.assign(element.dataset.href),
  "[data-menu]": (button) => (button.ariaExpanded = String(button.ariaExpanded !== "true")),
  "[data-theme-switch]": () => {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  },
  "[data-copy]": async (button) => {
    const source = button.previousElementSibling;
    getSelection().selectAllChildren(source);
    // The clipboard exists only on HTTPS and localhost.
    if (!navigator.clipboard) return toast("Selected. Press Ctrl+C or ⌘C to copy.");
    await navigator.clipboard.writeText(source.textContent);
    toast("Copied.");
  },
};

document.addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(clicks)) {
    const element = target.closest(selector);
    if (element) act(element);
  }
});

document.addEventListener("change", ({ target }) => target.name && target.closest("form[data-autosubmit]")?.requestSubmit());
// An address that is shared holds only the filters that are set.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.getAttribute("role") !== "search") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

function moveRow(by) {
  const rows = [...document.querySelectorAll("main a.name, main summary, main [data-fold]")].filter((row) => row.checkVisibility());
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

const keys = {
  "/": () => document.querySelector('input[type="search"]')?.focus(),
  "?": () => document.getElementById("shortcuts")?.showModal(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  x: () => document.activeElement.closest("tr")?.querySelector('input[type="checkbox"]')?.click(),
  f: () => location.assign("/"),
};

document.addEventListener("keydown", (event) => {
  const busy = event.target.closest('input:not([type="checkbox"]), select, textarea, dialog');
  if (busy || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});

// A keyboard can scroll a wide table only if the table can take focus.
function reachScrollers() {
  for (const box of document.querySelectorAll(".scroll")) if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
}
reachScrollers();
addEventListener("resize", reachScrollers);
document.addEventListener("htmx:afterSettle", reachScrollers);
