// One reading: its steps along the top, every event on the left, and the buffer after the chosen step on the right.

import { get } from "../api.js";
import { h } from "../dom.js";
import { button, card, deviceLink, empty, statusPill, tinted } from "../parts.js";
import { act, go, store } from "../store.js";
import { bufferCard } from "./buffer.js";
import { exampleButtons, newestReadings } from "./newest.js";
import { timelineCard } from "./timeline.js";

export const title = "Journey";
export const everyMs = () => 400;
export const load = ({ id }) => id && get("journey", { stream_id: id });

// The run and the step that the viewer has picked. Without a pick, the view keeps up with the reading.
let picked = {};

const FIRST_SIGHT = 2; // a completed reading opens on calibration, where its values change

function pick(journey, choice) {
  picked = { ...picked, stream_id: journey.stream_id, ...choice };
  store.redraw();
}

function position(journey) {
  if (picked.stream_id !== journey.stream_id) {
    picked = { stream_id: journey.stream_id, step: journey.status === "completed" ? FIRST_SIGHT : null };
  }
  const run = journey.runs[picked.run ?? journey.runs.length - 1];
  const services = store.overview.services;
  const fullest = Math.max((run?.snapshots.length ?? 0) - 1, 0);
  const reached = run?.status === "completed" ? services.length - 1 : fullest;
  const step = Math.min(picked.step ?? fullest, reached);
  const held = store.faults.some(
    (fault) => fault.kind === "hold" && fault.device_id === journey.device_id && fault.service === run?.awaits,
  );
  return { run, services, reached, step, release: held && step === reached ? run.awaits : null };
}

function move(journey, by) {
  const { step, reached, release } = position(journey);
  if (by > 0 && release) {
    pick(journey, { step: step + 1 });
    if (!store.busy) act("release", { stage: release });
  } else {
    pick(journey, { step: Math.min(Math.max(step + by, 0), reached) });
  }
}

export function onKey(key, journey) {
  const by = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1 }[key];
  if (by) move(journey, by);
  return Boolean(by);
}

export function draw(journey) {
  if (!journey) return [invitation(), newestReadings()];
  const at = position(journey);
  return [
    h("section.card.wide", summary(journey, at), steps(journey, at)),
    timelineCard(journey, at.run, (run) => pick(journey, { run, step: null })),
    bufferCard(at.run, at.services[at.step], at.step),
  ];
}

function summary(journey, { step, reached, release }) {
  const redrive = () =>
    act("redrive", { stream_id: journey.stream_id }, () => pick(journey, { run: null, step: null }));
  return h(
    "header",
    h("h1", `Reading #${journey.stream_id}`),
    statusPill(journey.status),
    deviceLink(journey.device_id),
    journey.waits_for ? h("span.waits", journey.waits_for) : h("span.muted.figure", journey.device_time),
    h(
      ".aside",
      journey.status === "permanent_failed" && button("Redrive", redrive, { class: "healing" }),
      release && button("Let it run", () => act("release", {}, () => pick(journey, { step: null }))),
      h("button", { type: "button", onclick: () => move(journey, -1), disabled: step === 0 }, "← Back"),
      button(release ? `Release to ${release} →` : "Next →", () => move(journey, 1), {
        class: "primary",
        disabled: !release && step === reached,
      }),
    ),
  );
}

function steps(journey, { run, services, reached, step }) {
  const failedAt = new Set(run?.moments.filter(({ kind }) => kind === "failed").map(({ service }) => service));
  return h(
    ".steps",
    services.map(({ name }, index) =>
      h(
        "button.step",
        {
          type: "button",
          style: tinted(name),
          class: index > reached && (failedAt.has(name) ? "failed" : name === run?.awaits && "awaited"),
          "aria-pressed": String(Boolean(run) && index === step),
          disabled: !run || index > reached,
          onclick: () => pick(journey, { step: index }),
        },
        name,
      ),
    ),
  );
}

function invitation() {
  const open = (event) => event.key === "Enter" && go("journey", { id: event.target.value.replace("#", "").trim() });
  return card(
    ".invitation",
    "One reading's journey",
    null,
    empty(
      "Watch 12.6286 A become 252.572 A",
      "The contract's example packet goes through the running pipeline. You see every event, and the buffer after each stage.",
      h(".buttons", exampleButtons()),
      h(
        "label",
        "Or open any reading: ",
        h("input", { placeholder: "stream id", inputmode: "numeric", size: 12, onkeydown: open }),
      ),
    ),
  );
}
