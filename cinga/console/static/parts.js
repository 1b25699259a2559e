// The small pieces that the views share.

import { h } from "./dom.js";
import { address, store } from "./store.js";

const STATUSES = {
  completed: ["good", "completed"],
  in_progress: ["busy", "in progress"],
  waiting: ["quiet", "waiting"],
  replaced: ["warn", "replaced"],
  permanent_failed: ["bad", "failed"],
};

export const pill = (tone, text) => h("span.pill", { class: tone }, text);
export const statusPill = (status) => pill(...STATUSES[status]);
export const tinted = (colour) => `--tint: var(--${colour})`;

export const card = (selector, title, aside, ...body) =>
  h(`section.card${selector}`, h("header", h("h2", title), aside && h(".aside", aside)), body);

export const empty = (title, ...more) =>
  h(
    ".empty",
    h("strong", title),
    more.map((part) => h("div", part)),
  );

/** A button that posts an order: it rests while another is under way. */
export const button = (text, onclick, props = {}) =>
  h("button", { type: "button", onclick, ...props, disabled: props.disabled || store.busy }, text);

export const readingLink = (id) => h("a.figure", { href: address("journey", { id }) }, `#${id}`);
export const deviceLink = (id) => h("a.code.clip", { href: address("devices", { id }), title: id }, id);

export const table = (headings, rows) =>
  h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((heading) => h("th", heading)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
