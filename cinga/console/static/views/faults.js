// The fault buttons, and the faults that are on.

import { h } from "../dom.js";
import { button, card, tinted } from "../parts.js";
import { act, store } from "../store.js";

const STAGE_FAULTS = [
  ["fail", "Fail", "Every attempt fails, so the observer retries and in the end escalates"],
  ["pause", "Pause", "The process is frozen: work waits, and nothing fails"],
  ["kill", "Kill", "kill -9: the supervisor starts it again"],
];

let chosen = "synthesis";

function choose(name) {
  chosen = name;
  store.redraw();
}

const inject = (order) => act("inject", order, ({ text }) => text);
const resend = () =>
  act("resend", {}, ({ stream_id }) => `Sent reading #${stream_id} again. Ingest knew it: it counts as resent, and no run starts.`);

export function faultPanel() {
  const { services, faults, readings } = store.overview;
  const stages = services.slice(1, -1).map(({ name }) =>
    h("button.choice", { type: "button", style: tinted(name), "aria-pressed": String(name === chosen), onclick: () => choose(name) }, name),
  );
  const active = faults.map((fault) => h("li", h("span", fault.text), button("Heal", () => act("heal", { fault: fault.id }))));
  return card(".faults", "Faults",
    button("Heal all", () => act("heal", {}), { class: "healing", disabled: !faults.length }),
    h(".choices", { role: "group", "aria-label": "Stage" }, stages),
    h(".buttons", STAGE_FAULTS.map(([kind, label, title]) => button(`${label} ${chosen}`, () => inject({ kind, stage: chosen }), { title }))),
    h(".buttons",
      button("Flush Redis", () => inject({ kind: "flush" }), { title: "Every buffer is lost, and rebuilt from the ledger" }),
      button("Resend a packet", resend, { title: "Posts the newest packet once more", disabled: !readings.accepted }),
    ),
    active.length ? h("ul.active.scroll", active) : h(".empty", "No fault is on. Break something, and watch the account."),
  );
}
