// What needs a look: readings that failed for good, readings that stand still, and rejected packets.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, duration, moment, number } from "../format.js";
import { button, card, deviceLink, empty, readingLink, table } from "../parts.js";
import { act, store } from "../store.js";

export const title = "Failures";
export const load = () => get("failures");

const redrive = (order) =>
  act("redrive", order, ({ redriven }) => `Queued ${counted(redriven, "reading")} for a new run.`);
const extent = (listed, count, which) =>
  count > listed.length && h("span.muted", `the ${which} ${listed.length} of ${number(count)}`);

export function draw({ failed, still, still_count, rejects }) {
  const { readings, now_us } = store.overview;
  const failedRows = failed.map((each) => [
    readingLink(each.stream_id),
    deviceLink(each.device_id),
    moment(each.failed_us),
    each.failed_stage,
    h("span.wrap", h("b.code.bad", each.error_code), " ", each.error_message),
    button("Redrive", () => redrive({ stream_id: each.stream_id })),
  ]);
  const stillRows = still.map((each) => [
    readingLink(each.stream_id),
    deviceLink(each.device_id),
    duration((now_us - each.admitted_us) / 1000),
    h("span.wrap", each.waits_for),
  ]);
  const rejectRows = rejects.map((each) => [
    moment(each.received_us),
    h("span.wrap", each.reason, h("span.code.muted.packet", each.packet)),
  ]);
  return [
    card(
      ".wide.failed",
      "Failed for good",
      [
        extent(failed, readings.permanent_failed, "newest"),
        button("Redrive all", () => redrive({}), { class: "healing", disabled: !failed.length }),
      ],
      failed.length
        ? table(["Reading", "Device", "When", "Stage", "Cause", ""], failedRows)
        : empty(
            "No reading has failed for good",
            "One that uses up its retries waits here, whole, until you redrive it.",
          ),
    ),
    card(
      ".still",
      "Not moving",
      extent(still, still_count, "oldest"),
      still.length
        ? table(["Reading", "Device", "Open for", "Why"], stillRows)
        : empty("Everything is moving", "A run that lasts over 3 s is listed here, with what it waits for."),
    ),
    card(
      ".rejected",
      "Rejected packets",
      extent(rejects, readings.rejected, "newest"),
      rejects.length
        ? table(["When", "Reason and packet"], rejectRows)
        : empty("No packet was rejected", "Ingest keeps a bad packet as it came, with the reason."),
    ),
  ];
}
