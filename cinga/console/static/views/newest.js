// The ways into a journey: a new example reading, or one of the newest.

import { h } from "../dom.js";
import { button, card, deviceLink, empty, readingLink, statusPill } from "../parts.js";
import { act, go, store } from "../store.js";

const follow = ({ stream_id }) => go("journey", { id: stream_id });

export const exampleButtons = () => [
  button("Follow a new reading", () => act("example", {}, follow)),
  button("Step one through by hand", () => act("example", { hold: true }, follow), { class: "primary" }),
];

let listed = [];

export function newestReadings() {
  // The list stands still under the pointer, so that a click gets the reading that it aims at.
  if (!document.querySelector(".newest li:hover")) listed = store.overview.newest;
  const rows = listed.map((each) =>
    h("li", readingLink(each.stream_id), deviceLink(each.device_id), statusPill(each.status)),
  );
  const nothing = empty("No readings yet", "Post a packet to ingest, or press “Follow a new reading”.");
  return card(".newest", "Newest readings", null, rows.length ? h("ul.scroll", rows) : nothing);
}
