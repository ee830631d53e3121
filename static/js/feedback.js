// Dialogs, confirmations, toasts and tooltips.
import { formatted } from "./times.js";

const TOAST_MS = 6000;
const dialog = document.getElementById("dialog");
const toasts = document.getElementById("toasts");

function expire(element) {
  if (!element.matches(".error, .warning")) setTimeout(() => element.remove(), TOAST_MS);
}

export function toast(text, tone = "success") {
  const element = document.getElementById(`toast-${tone}`).content.firstElementChild.cloneNode(true);
  element.querySelector("span").textContent = text;
  for (const shown of [...toasts.children]) if (shown.textContent === text) shown.remove();
  toasts.append(element);
  expire(element);
}

function ask(question, source, proceed) {
  const box = document.getElementById("confirm");
  box.querySelector("h2").textContent = question;
  box.querySelector(".danger").textContent = source.dataset.confirmLabel || "Confirm";
  box.returnValue = "";
  box.addEventListener("close", () => box.returnValue && proceed(), { once: true });
  box.showModal();
}

// A toast would sit behind an open dialog's backdrop, so the failure is shown inside the dialog.
function failed(text) {
  toast(text, "error");
  if (!dialog?.open) return;
  dialog.querySelector(".toast")?.remove();
  dialog.append(toasts.lastElementChild);
}

[...toasts.children].forEach(expire);

document.addEventListener("toast", ({ detail }) => {
  dialog?.close();
  toast(detail.text, detail.tone);
});
document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target !== dialog) return;
  if (!dialog.open) dialog.showModal();
  dialog.querySelector('[aria-invalid="true"]')?.focus();
});
document.addEventListener("htmx:confirm", (event) => {
  if (!event.detail.question) return;
  event.preventDefault();
  ask(event.detail.question, event.target, () => event.detail.issueRequest(true));
});
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.confirm) return;
  event.preventDefault();
  ask(form.dataset.confirm, form, () => HTMLFormElement.prototype.submit.call(form));
});
document.addEventListener("htmx:sendError", () => failed("The server could not be reached. Try again."));
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const plain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  const known = { 403: "You are not allowed to do that.", 404: "That no longer exists." };
  failed((plain && xhr.responseText) || known[xhr.status] || `The server answered ${xhr.status}. Try again.`);
});

const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
document.body.append(tip);
document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const data = target.closest?.("[data-tip]")?.dataset;
  tip.hidden = !data;
  if (!data) return;
  const title = data.tipAt ? formatted(Number(data.tipAt), "datetime") : data.tipTitle;
  tip.textContent = [title, data.tip].filter(Boolean).join("\n");
  tip.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.max(4, clientY - tip.offsetHeight - 10)}px`;
});
