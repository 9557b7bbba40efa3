// The health strip, and the banner that says when the data is stale.

import { fill, h, icon } from "./dom.js";
import { NONE, moment, whole } from "./format.js";
import { state } from "./live.js";

const strip = document.querySelector("#health");
const banner = document.querySelector("#troubles");
let said = "";

export function drawHealth() {
  const health = state.health;
  const outages = health.feeds.filter((feed) => feed.outage).length;
  const silent = health.feeds.map(
    (feed) =>
      `${feed.name}: silent on ${whole(feed.silent)} of ${whole(feed.wagons)} wagons, abnormal on ${whole(feed.abnormal)}`,
  );
  const figure = (name, value, wrong, title) =>
    h("span.figure", { class: wrong && "wrong", title }, wrong && icon("warning"), `${name} `, h("b", value));
  fill(
    strip,
    h(
      ".bar",
      health.stale
        ? h("span.pulse.wrong", icon("warning"), "Not live")
        : h("span.pulse", icon("dot"), "Live"),
      figure("Workers", whole(health.workers), health.workers === 0),
      figure(
        "Lag",
        whole(health.lag),
        health.troubles.some(({ kind }) => kind === "lag"),
        "Messages not yet applied",
      ),
      figure(
        "Dead letters",
        whole(health.dead_letters),
        health.dead_letters > 0,
        "Messages that could not be applied",
      ),
      figure("Silent feeds", health.model_id ? whole(outages) : NONE, outages > 0, silent.join("\n")),
      h("span.spacer"),
      state.model?.fleet_name && h("span.figure", h("b", state.model.fleet_name)),
      health.clock === "events" &&
        health.last_tick &&
        h("span.figure", `Fleet clock ${moment(health.last_tick)}`),
    ),
  );
  document.body.classList.toggle("stale", health.stale);
  // A screen reader reads the banner out whenever it is drawn.
  const print = JSON.stringify(health.troubles);
  if (print !== said) fill(banner, health.troubles.length > 0 && troubles(health));
  said = print;
}

const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function troubles(health) {
  const idle = health.troubles.some(({ kind }) => kind === "workers") && health.last_heard;
  const since = idle || state.freshAt;
  const empty = health.troubles.some(({ kind }) => kind === "no_state");
  const title = empty
    ? "No data yet."
    : `What you see may be out of date${since ? `: it was last live at ${moment(since)}` : ""}.`;
  return h(
    ".bar",
    icon("warning"),
    h(
      "div",
      health.stale && h("b", title),
      health.troubles.map(({ text }) => h("p", withCode(text))),
    ),
  );
}
