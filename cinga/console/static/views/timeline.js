// Every event of every run. A bar is the time since the event before it, so a backoff shows as a long one.

import { h } from "../dom.js";
import { duration, moment, SECONDS } from "../format.js";
import { card, empty, statusPill, tinted } from "../parts.js";

export function timelineCard(journey, shownRun, pickRun) {
  const runs = journey.runs.map((run, index) =>
    h(
      ".run",
      h(
        ".heading",
        h("h3", `Run ${index + 1}`),
        statusPill(run.status),
        h("span.muted.figure", moment(run.admitted_us, SECONDS)),
        run !== shownRun && h("button.plain", { type: "button", onclick: () => pickRun(index) }, "Show its buffer"),
      ),
      h("ol", rows(run)),
    ),
  );
  const trace = shownRun && h("span.code.muted", shownRun.trace_id);
  return card(".timeline", "Timeline", trace, runs.length ? h(".scroll", runs) : empty("No run has started yet"));
}

function rows({ moments, admitted_us }) {
  const offsetsUs = moments.map(({ at_us }) => Math.max(at_us - admitted_us, 0));
  const percent = (us) => (100 * us) / (offsetsUs.at(-1) || 1);
  return moments.map((each, index) => {
    const [fromUs, toUs] = [offsetsUs[index - 1] ?? 0, offsetsUs[index]];
    const work = each.process_ms == null ? null : `${each.service} worked for ${duration(each.process_ms)}`;
    return h(
      "li",
      { class: each.kind, style: tinted(each.service), title: work },
      h("i.dot"),
      h("span.code", each.event),
      h(".track", h("i", { style: `left: ${percent(fromUs)}%; width: ${percent(toUs - fromUs)}%` })),
      h("span.figure.muted", `+${duration(toUs / 1000)}`),
      each.text && h("p", each.text),
    );
  });
}
