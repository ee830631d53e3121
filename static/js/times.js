// The server writes moments in UTC; these show them in the viewer's zone and keep "3 min ago" current.
const day = { month: "short", day: "numeric" };
const minute = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const second = { ...minute, second: "2-digit" };
const formats = Object.fromEntries(
  Object.entries({
    day,
    date: { ...day, year: "numeric" },
    time: minute,
    seconds: second,
    datetime: { ...day, ...minute },
    full: { ...day, ...second, year: "numeric", timeZoneName: "short" },
  }).map(([style, options]) => [style, new Intl.DateTimeFormat(undefined, options)]),
);

function span(ms) {
  const seconds = Math.floor(Math.abs(ms) / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} d`;
}

export function formatted(at, style) {
  const age = Date.now() - at;
  if (style === "elapsed") return span(age);
  if (style !== "relative") return formats[style].format(at);
  if (Math.abs(age) < 3000) return "now";
  return age > 0 ? `${span(age)} ago` : `in ${span(age)}`;
}

export function localise(root, selector = "[data-style]") {
  for (const element of root.querySelectorAll(selector)) {
    const at = Number(element.dataset.at) || Date.parse(element.dateTime);
    const text = formatted(at, element.dataset.style);
    if (element.textContent !== text) element.textContent = text;
    if (element.dateTime && !element.title) element.title = formatted(at, "full");
  }
}

localise(document);
document.addEventListener("htmx:afterSwap", () => localise(document));
setInterval(() => localise(document, '[data-style="relative"], [data-style="elapsed"]'), 1000);
