// The services from left to right, the observer beneath them, and its retries flowing back up.

import { h } from "../dom.js";
import { duration, number } from "../format.js";
import { pill, tinted } from "../parts.js";
import { store } from "../store.js";

const SMOOTHED_SAMPLES = 4; // a small fleet's rate jumps from one second to the next
const HEALTH_TONES = { up: "good", waiting: "warn", down: "bad" };

export function diagram() {
  const services = store.overview.services.map(smoothed);
  const [stages, observer] = [services.slice(0, -1), services.at(-1)];
  return h(".diagram", stages.map(stageBox), stages.map(links), observerBox(observer));
}

function smoothed(service, index) {
  const recent = store.samples.slice(-SMOOTHED_SAMPLES).map((sample) => sample.services[index]);
  const sum = (valueOf) => recent.reduce((total, each) => total + valueOf(each), 0);
  const rates = sum((each) => each.rate_per_sec);
  return {
    ...service,
    rate: service.health === "down" ? 0 : rates / recent.length,
    latency: rates ? sum((each) => each.rate_per_sec * each.latency_ms) / rates : null,
    failing: service.failures > recent[0].failures,
    fault: store.faults.find((fault) => fault.service === service.name && fault.fired),
  };
}

const figure = (label, text, tone) => h(".row", h("span", label), h("b.figure", { class: tone }, text));
const rate = (service) => h(".rate", h("b.figure", number(service.rate, service.rate < 100 ? 1 : 0)), " /s");
const isBehind = (service) => service.backlog > 5 + 3 * service.rate;

function heading(service) {
  const state = service.fault
    ? pill(service.health === "down" ? "bad" : "warn", service.fault.kind)
    : pill(HEALTH_TONES[service.health], service.health);
  return h(".heading", h("h3", service.name), state);
}

const boxProps = (service) => ({
  class: `${service.health} ${service.rate > 0 ? "flowing" : ""}`,
  style: tinted(service.name),
  title: `${service.name} ${service.work}`,
});

const stageBox = (service) =>
  h(
    ".service",
    boxProps(service),
    heading(service),
    rate(service),
    figure("Backlog", number(service.backlog), isBehind(service) && "warn"),
    figure("Latency", duration(service.latency)),
    figure("Failures", number(service.failures), service.failures > 0 && "bad"),
  );

function links(service, position) {
  const events = service.failing ? "failing flowing" : service.rate > 0 && "flowing";
  return h(
    ".links",
    { "data-links": service.name },
    h(".link.down", { class: events }, h("span", service.failing ? "failures" : "events")),
    position > 0 &&
      h(
        ".link.up",
        { class: service.retrying > 0 && "retrying flowing" },
        h("span", service.retrying > 0 ? `${number(service.retrying)} retrying` : "retries"),
      ),
  );
}

const observerBox = (observer) =>
  h(
    ".service.observer",
    boxProps(observer),
    h("div", heading(observer), h("p.muted", "Retries, escalates and cleans up.")),
    rate(observer),
    figure("Backlog", number(observer.backlog)),
    figure("End to end", duration(observer.latency)),
    figure("Retries sent", number(observer.retries), observer.retries > 0 && "warn"),
    figure("Escalated", number(observer.failures), observer.failures > 0 && "bad"),
  );
