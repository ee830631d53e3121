// Selecting sessions, and opening the timeline's folded rows.
const boxes = () => [...document.querySelectorAll('input[name="session"][form="bulk"]')];

function showSelection() {
  const bar = document.getElementById("bulk");
  if (!bar) return;
  const count = boxes().filter((box) => box.checked).length;
  bar.hidden = !count;
  bar.querySelector("output").textContent = `${count} selected`;
  const all = document.getElementById("select-all");
  if (all) all.checked = count > 0 && count === boxes().length;
}

function select(checked) {
  for (const box of boxes()) box.checked = checked;
  showSelection();
}

document.addEventListener("change", ({ target }) => (target.id === "select-all" ? select(target.checked) : showSelection()));
document.addEventListener("live:shown", showSelection);
document.addEventListener("toast", ({ detail }) => detail.tone === "success" && select(false));
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-unselect]")) select(false);
  const fold = target.closest("[data-fold]");
  if (!fold) return;
  const open = fold.ariaExpanded !== "true";
  const steps = document.getElementById(fold.getAttribute("aria-controls"));
  fold.ariaExpanded = String(open);
  if (open) htmx.ajax("GET", fold.dataset.fold, steps);
  else steps.replaceChildren();
});
