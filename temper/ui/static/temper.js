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
