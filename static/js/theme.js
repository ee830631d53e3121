// Runs before the first paint, so a chosen theme never flashes the other one.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

// Until the other scripts have run, a control would do nothing, or act without asking first.
document.documentElement.dataset.loading = "";
document.addEventListener("DOMContentLoaded", () => {
  delete document.documentElement.dataset.loading;
  document.querySelector("[autofocus]")?.focus();
});
