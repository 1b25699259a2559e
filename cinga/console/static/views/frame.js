// The bar at the top of every view, and the notices under it.

import { h } from "../dom.js";
import { counted, number, sentence } from "../format.js";
import { pill } from "../parts.js";
import { address, store } from "../store.js";

const root = document.documentElement;
root.dataset.theme = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

const otherTheme = () => (root.dataset.theme === "dark" ? "light" : "dark");

function switchTheme() {
  localStorage.theme = root.dataset.theme = otherTheme();
  store.redraw();
}

export function header(views, current) {
  const failed = store.overview?.readings.permanent_failed;
  const faults = store.faults.filter(({ kind }) => kind !== "hold").length;
  const tabs = Object.entries(views).map(([name, view]) =>
    h(
      "a",
      { href: address(name), "aria-current": name === current && "page" },
      view.title,
      name === "failures" && failed > 0 && pill("bad", number(failed)),
    ),
  );
  return h(
    "header.bar",
    h("a.brand", { href: "#" }, h("img", { src: "static/icon.svg", alt: "" }), "Cinga"),
    h("nav", tabs),
    h(
      "a.state",
      { href: address("pipeline") },
      store.faults.length > faults && pill("warn", "a reading is held"),
      faults > 0 && pill("warn", `${counted(faults, "fault")} on`),
      health(),
    ),
    h("button.plain", { type: "button", onclick: switchTheme }, otherTheme() === "dark" ? "Dark" : "Light"),
  );
}

function health() {
  if (store.outage) return pill("bad", "no fresh data");
  if (!store.overview) return pill("quiet", "connecting");
  const unwell = store.overview.services.filter((service) => service.health !== "up");
  if (!unwell.length) return pill("good", "all services up");
  const tone = unwell.some((service) => service.health === "down") ? "bad" : "warn";
  return pill(tone, unwell.length > 1 ? `${unwell.length} services held up` : `${unwell[0].name} ${unwell[0].health}`);
}

export function notices(viewError) {
  const problem = store.outage ?? viewError;
  const services = store.overview?.services ?? [];
  const outage = services.find((service) => service.waits_for)?.waits_for;
  const silence = services.length > 0 && services.every((service) => service.health === "down");
  return h(
    ".notices",
    { role: "status" },
    problem && h(".notice.bad", sentence(problem), " What you see is the last that was known."),
    !problem && outage && h(".notice.warn", `Waiting for ${outage}. Nothing is lost: work goes on when it is back.`),
    !problem && silence && h(".notice.warn", "No service reports. They are down, or the database takes no writes."),
    store.notice && h(".notice", { class: store.notice.failed ? "bad" : "busy" }, store.notice.text),
  );
}
