// The buffer after one step: each block in its owner's colour, and what the step changed in bold.

import { h } from "../dom.js";
import { card, empty, tinted } from "../parts.js";

export function bufferCard(run, service, step) {
  const show = (...body) => card(".buffer", `The buffer after ${service.name}`, null, body);
  const work = h("p.work", { style: tinted(service.name) }, h("b", service.name), ` ${service.work}.`);
  if (!run)
    return card(".buffer", "The buffer", null, empty("No buffer yet", "Ingest creates it when it admits the reading."));
  if (service.name === "observer")
    return show(work, empty("Deleted", "The reading lives on in SQL, and Redis is clean."));
  const snapshot = run.snapshots[step] ?? run.snapshots.at(-1);
  if (!snapshot) {
    const cause = run.ended_us
      ? "It was lost before the run ended, or its trace has been pruned."
      : "Redis does not have it just now.";
    return card(".buffer", "The buffer", null, empty("No buffer to show", cause));
  }
  const [root, ...blocks] = snapshot.blocks;
  const draw = (each) => block(each, snapshot.service === service.name);
  const column = (payloads) =>
    h(".scroll", h("div", blocks.filter(({ path }) => path.includes(".") === payloads).map(draw)));
  return show(work, h(".blocks", draw(root), column(false), column(true)));
}

function block({ path, owner, fields }, showChanges) {
  const touched = showChanges && fields.some(({ changed }) => changed);
  return h(
    ".block",
    { style: tinted(owner), class: touched && "touched" },
    path && h(".heading", h("h3.code", path), h("span", `by ${owner}`)),
    fields.map((each) => field(each, showChanges && each.changed)),
  );
}

const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

const field = ({ name, value, unit, before }, changed) =>
  h(
    ".field.code",
    { class: changed && (before == null ? "added" : "changed"), "data-field": name },
    h("span.clip", { title: name }, name),
    h(
      "span.value",
      changed && before != null && [h("s", written(before)), " → "],
      h("b", written(value)),
      unit && ` ${unit}`,
    ),
  );
