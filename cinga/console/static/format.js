// Numbers and times, as the console writes them.

export const number = (value, decimals = 0) =>
  value == null ? "–" : value.toLocaleString("en", { maximumFractionDigits: decimals });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms == null) return "–";
  if (ms < 1000) return `${number(ms, ms < 10 ? 1 : 0)} ms`;
  if (ms < 120_000) return `${number(ms / 1000, ms < 10_000 ? 2 : 1)} s`;
  return ms < 7_200_000 ? `${number(ms / 60_000)} min` : `${number(ms / 3_600_000)} h`;
}

export const TIME = { hour: "2-digit", minute: "2-digit" };
export const SECONDS = { ...TIME, second: "2-digit" };
export const DAY = { day: "numeric", month: "short" };

export const moment = (us, fields = { ...DAY, ...SECONDS }, timeZone = undefined) =>
  new Date(us / 1000).toLocaleString("en-GB", { ...fields, timeZone });

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
