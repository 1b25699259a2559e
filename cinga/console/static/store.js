// What the page knows, and the two things that any view may ask for: a redraw and an action.

import { post } from "./api.js";
import { sentence } from "./format.js";

const NOTICE_MS = 6000;

export const store = {
  overview: null,
  faults: [],
  samples: [], // earlier overviews, oldest first
  outage: null,
  notice: null,
  busy: false,
  redraw: () => {},
  refresh: async () => {},
};

let noticeTimer;

/** Posts an order. `then` gets the answer, and may return a line to show. */
export async function act(route, order, then = () => null) {
  store.busy = true;
  store.redraw();
  try {
    const text = then(await post(route, order));
    store.notice = text && { text };
  } catch (error) {
    store.notice = { text: sentence(error.message), failed: true };
  }
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (store.notice = null), NOTICE_MS);
  await store.refresh();
  store.busy = false;
  store.redraw();
}

export const address = (view, query = {}) => `#${view}?${new URLSearchParams(query)}`.replace(/\?$/, "");
export const go = (view, query) => void (location.hash = address(view, query));
