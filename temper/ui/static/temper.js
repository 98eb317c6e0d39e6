// htmx asks for the parts that have changed. This tells the server which the page has, and keeps the filter in the URL.
const poll = document.getElementById("poll");
const filter = document.getElementById("filter");

poll?.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.path = location.pathname + location.search;
  detail.headers["Temper-Seen"] = poll.dataset.seen;
  detail.headers["Temper-Screen"] = poll.dataset.screen;
});

poll?.addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("gone").hidden = detail.xhr.status >= 200 && detail.xhr.status < 300;
  poll.dataset.seen = detail.xhr.getResponseHeader("Temper-Seen") ?? poll.dataset.seen;
});

// A part is replaced whole. htmx gives the focus back only to what has an id, and scrolls nothing back.
function stopsIn(part) {
  const stops = new Map();
  for (const stop of part.querySelectorAll("a, [tabindex]")) {
    let key = stop.id || stop.getAttribute("href") || stop.ariaLabel;
    while (stops.has(key)) key += " again";
    stops.set(key, stop);
  }
  return stops;
}

document.addEventListener("htmx:oobBeforeSwap", ({ detail: { target } }) => {
  const used = [...stopsIn(target)]
    .map(([key, stop]) => [key, stop === document.activeElement, stop.tagName === "A" ? [] : [stop.scrollLeft, stop.scrollTop]])
    .filter(([, focused, scrolled]) => focused || scrolled.some(Boolean));
  if (used.length) {
    queueMicrotask(() => {
      const stops = stopsIn(document.getElementById(target.id));
      for (const [key, focused, scrolled] of used) {
        if (scrolled.length) stops.get(key)?.scrollTo(...scrolled);
        if (focused) stops.get(key)?.focus({ preventScroll: true });
      }
    });
  }
});

filter?.addEventListener("input", () => {
  const query = new URLSearchParams([...new FormData(filter)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  htmx.trigger(poll, "refresh");
});

// A second click would find the first one's work under way, and hide its outcome behind a refusal.
document.querySelector(".prompt")?.addEventListener("submit", ({ submitter }) => submitter?.setAttribute("disabled", ""));

document.addEventListener("keydown", (event) => {
  if (filter && event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});
