// Picks the view from the address, and keeps it fresh while the page is visible.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { empty } from "./parts.js";
import { store } from "./store.js";
import * as devices from "./views/devices.js";
import * as failures from "./views/failures.js";
import { header, notices } from "./views/frame.js";
import * as journey from "./views/journey.js";
import * as pipeline from "./views/pipeline.js";

// A view has `title`, `draw(data, query)` and perhaps `load(query)`, `everyMs(query)` and `onKey(key, data, query)`.
const VIEWS = { pipeline, journey, devices, failures };
const EVERY_MS = 1000;
const KEPT_SAMPLES = 120;

let shown;

function route() {
  const [name, search] = location.hash.slice(1).split("?");
  const known = Object.hasOwn(VIEWS, name) ? name : "pipeline";
  shown = { name: known, view: VIEWS[known], query: Object.fromEntries(new URLSearchParams(search)) };
  document.title = `${shown.view.title} · Cinga`;
  loadView();
}

function content() {
  if (shown.error && !shown.data) return h(".card", empty("Nothing to show", sentence(shown.error)));
  if (!store.overview || !shown.loaded) return h(".card", empty(store.outage ? "Waiting" : "Loading…"));
  return shown.view.draw(shown.data, shown.query);
}

function redraw() {
  const main = h("main", { class: `${shown.name} ${store.outage ? "stale" : ""}` }, content());
  patch(document.getElementById("app"), [header(VIEWS, shown.name), notices(shown.data && shown.error), main]);
}

async function loadView() {
  const asked = shown;
  try {
    asked.data = await asked.view.load?.(asked.query);
    Object.assign(asked, { loaded: true, error: null });
  } catch (error) {
    asked.error = error.message;
  }
  redraw();
}

async function loadOverview() {
  try {
    store.overview = await get("overview");
    store.samples = [...store.samples, store.overview].slice(-KEPT_SAMPLES);
    store.outage = null;
  } catch (error) {
    store.outage = error.message;
  }
  redraw();
}

async function loadFaults() {
  store.faults = await get("faults").catch(() => store.faults); // the overview tells of a console that is away
  redraw();
}

async function repeat(load, everyMs) {
  for (;;) {
    if (!document.hidden) await load();
    await new Promise((resolve) => setTimeout(resolve, everyMs()));
  }
}

Object.assign(store, { redraw, refresh: () => Promise.all([loadFaults(), loadView()]) });
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey;
  if (!typing && shown.data && shown.view.onKey?.(event.key, shown.data, shown.query)) event.preventDefault();
});
route();
repeat(loadOverview, () => EVERY_MS);
repeat(loadFaults, () => EVERY_MS);
repeat(loadView, () => shown.view.everyMs?.(shown.query) ?? EVERY_MS);
