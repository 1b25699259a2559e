// The fault buttons, and the faults that are on. A fault is written as in a scenario file.

import { h } from "../dom.js";
import { number } from "../format.js";
import { button, card, tinted } from "../parts.js";
import { act, store } from "../store.js";

const UNTIL_HEALED_SEC = 100_000;

const STAGE_FAULTS = [
  ["Fail some", { kind: "fail", probability: 0.05 }, "One attempt in twenty fails, and its retry most likely passes"],
  ["Fail all", { kind: "fail" }, "Every attempt fails: the observer retries, and in the end escalates"],
  ["Fail for good", { kind: "fail", retryable: false }, "The error is not retryable: the observer escalates at once"],
  ["Pause", { kind: "pause", delay_sec: UNTIL_HEALED_SEC }, "The process freezes with a batch in hand"],
  ["Kill", { kind: "kill", for_sec: null }, "kill -9, and it stays down until it is healed"],
];

let chosen = "synthesis";

function choose(name) {
  chosen = name;
  store.redraw();
}

const stageChoice = ({ name }) =>
  h(
    "button.choice",
    { style: tinted(name), "aria-pressed": String(name === chosen), onclick: () => choose(name) },
    name,
  );

const stageButton = ([label, fault, title]) =>
  button(label, () => act("inject", { fault: { ...fault, stage: chosen } }), { title });

const flush = () =>
  act(
    "inject",
    { fault: { kind: "redis-flush" } },
    () => "Redis is empty. Each open run's buffer is rebuilt from the ledger.",
  );

const resend = () =>
  act(
    "resend",
    {},
    ({ stream_id, answer }) =>
      `Sent reading #${stream_id} again. Ingest answers: ${answer.accepted} accepted, ${answer.duplicate} duplicate.`,
  );

const activeRow = ({ id, kind, service, server, device_id, text, fired }) =>
  h(
    "li",
    { title: text },
    h("span", h("b", [kind, service, server].filter(Boolean).join(" ")), device_id && ` for ${device_id}`),
    h("span.muted.figure", ["not yet struck", "struck"][fired] ?? `struck ${number(fired)} times`),
    button("Heal", () => act("heal", { fault_id: id })),
  );

export function faultPanel() {
  const { services, readings } = store.overview;
  return card(
    ".faults",
    "Faults",
    button("Heal all", () => act("heal", {}), { class: "healing", disabled: !store.faults.length }),
    h(".choices", { role: "group", "aria-label": "Stage" }, services.slice(1, -1).map(stageChoice)),
    h(".buttons", { style: tinted(chosen) }, STAGE_FAULTS.map(stageButton)),
    h(
      ".buttons",
      button("Flush Redis", flush, { title: "Every buffer is lost" }),
      button("Resend a packet", resend, { title: "Posts the newest packet once more", disabled: !readings.accepted }),
    ),
    store.faults.length
      ? h("ul.active.scroll", store.faults.map(activeRow))
      : h(".empty", "No fault is on. Pick a stage, break it, and watch the account."),
  );
}
