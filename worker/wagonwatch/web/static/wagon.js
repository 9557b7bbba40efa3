// One wagon: its risk, why, why now, what to do, and what has happened to it.

import { actionButtons } from "./actions.js";
import { get } from "./api.js";
import { chartPlace } from "./charts.js";
import { h, icon } from "./dom.js";
import { attributeLabel, capital, day, moment, percent, plural, wagonName, whole, words } from "./format.js";
import { news, state } from "./live.js";
import {
  card,
  livePanel,
  nothing,
  notice,
  reasonList,
  segments,
  severityBadge,
  statusBadge,
  table,
  tile,
  tiles,
} from "./parts.js";
import { whatIf } from "./what-if.js";
import { effectOf, hasRisk, heldByModel, rulesAndChecks, standing } from "./worklist-table.js";

const WORKS_SHOWN = 6;

export function wagonPage(parameters, signal) {
  const id = parameters.get("id") || "?";
  const charts = {
    force: chartPlace(signal, "Force plot. The same figures are under “Every feature”."),
    waterfall: chartPlace(signal, "Waterfall plot. The same figures are under “Every feature”."),
    trail: chartPlace(signal, "The risk day by day, with maintenance marked."),
  };
  // These keep what the reader has done to them, so they stand outside the panels that are redrawn.
  const [tryOut, past] = [whatIf(signal), h(".columns")];
  const folds = { features: fold("Every feature"), works: fold("Earlier maintenance") };
  let of = "alert";
  let wagonId = id;

  async function load() {
    const [wagon, figures] = await Promise.all([get("wagon", { id }), get("figures/wagon", { id, of })]);
    return { wagon, figures, basis: of };
  }

  function draw({ wagon, figures, basis }) {
    const { alert, assessment: latest } = wagon;
    const shown = alert && basis === "alert" ? alert : latest;
    const choose = (value) => {
      of = value;
      panel.refresh();
    };
    wagonId = wagon.wagon_id;
    document.title = `${wagonName(wagonId)} · Wagonwatch`;
    tryOut.follow(wagon);
    past.replaceChildren(
      historyCard(alert ?? wagon.past_alert),
      maintenanceCard(wagon.maintenance, folds.works),
    );
    if (!hasRisk())
      return [
        title(wagon),
        alert && heldBy(alert),
        doubts(shown, shown.risk),
        alert && actionsCard(alert, tryOut),
      ];
    const moved = alert && percent(alert.risk) !== percent(latest.risk);
    const views = [
      ["alert", `The alert: ${percent(alert?.risk)}`],
      ["latest", `Latest score: ${percent(latest.risk)}`],
    ];
    return [
      title(wagon),
      (moved || (alert && basis !== "alert")) &&
        h(
          ".toolbar",
          segments("Basis", views, basis, choose),
          h("span.muted", "The risk has moved since the alert’s last message."),
        ),
      alert && heldBy(alert),
      headline(shown, wagon),
      doubts(shown, shown === alert ? alert.reported_risk : wagon.risk),
      h(
        ".columns.wide-first",
        card(
          "Why",
          "From the model’s base risk, each feature adds or takes away percentage points.",
          charts.force(figures.force),
          charts.waterfall(figures.waterfall),
          folds.features(reasonList(shown.reasons)),
        ),
        h(
          ".stack",
          actionsCard(shown, tryOut),
          partsCard(shown),
          // An acknowledgement follows the message before it with nothing moved, which says little.
          whyNowCard(shown.why_now.length ? shown : latest),
          card(
            "Risk over time",
            "Each day’s last score. A triangle marks maintenance.",
            charts.trail(figures.trail),
          ),
        ),
      ),
    ];
  }

  const panel = livePanel(signal, load, draw, { every: 10_000, rows: 10 });
  news.addEventListener("alert", ({ detail }) => detail.subject === wagonId && panel.refresh(), { signal });
  return [panel.element, h(".panel.after-wagon", tryOut.element, past)];
}

function fold(name) {
  const summary = h("summary", name);
  const element = h("details", summary);
  return (content) => {
    summary.nextSibling?.remove();
    element.append(content);
    return element;
  };
}

function title({ wagon_id: id, alert, attributes }) {
  const facts = Object.entries(attributes).filter(([, value]) => value);
  const badges = alert
    ? [severityBadge(alert.severity), statusBadge(alert.status), h("span.muted", standing(alert))]
    : h("span.badge", icon("check"), "No open alert");
  return h(
    ".heading",
    h(
      "div",
      h(".named", h("h1", h("bdi", wagonName(id))), badges),
      h(
        "p.attributes",
        facts.map(([name, value]) => h("span", `${attributeLabel(name)} `, h("b", h("bdi", value)))),
      ),
    ),
    alert && actionButtons(alert),
  );
}

function headline(shown, wagon) {
  const { raise_at: raiseAt, critical_at: criticalAt } = state.model.thresholds;
  const others = (shown.outlook ?? []).filter(({ days }) => days !== wagon.horizon_days);
  const times = shown.risk / shown.fleet_risk;
  return tiles(
    tile(`Risk within ${plural(wagon.horizon_days, "day")}`, percent(shown.risk), moment(shown.as_of)),
    tile(
      "Against the fleet",
      `${times.toFixed(times < 10 ? 1 : 0)}×`,
      `its mean risk of ${percent(shown.fleet_risk)}`,
    ),
    others.length > 0 &&
      tile(
        `Within ${plural(others[0].days, "day")}`,
        percent(others[0].risk),
        others
          .slice(1)
          .map(({ days, risk }) => `${percent(risk)} within ${plural(days, "day")}`)
          .join(", "),
      ),
    lookFirstAt(shown),
    tile("Alert threshold", percent(raiseAt), `critical from ${percent(criticalAt)}`),
  );
}

/** The part that chooses the suggested work or, with no risk by part, the group that adds most. */
function lookFirstAt({ parts: [part] = [], groups, risk, fleet_risk: usual }) {
  if (part)
    return risk > usual && tile("Look first at", words(part.component), `its risk is ${percent(part.risk)}`);
  const [group, points] = Object.entries(groups)[0] ?? [];
  return points >= 1 && tile("Look first at", words(group), `${whole(points)} points of the risk`);
}

function partsCard({ parts = [] }) {
  const cells = (part) => [words(part.component), percent(part.risk), percent(part.fleet_risk)];
  const [first] = parts;
  if (!first) return null;
  return card(
    "Which part",
    "Each has a model of its own, so its risk may lie above or below what the wagon’s suggests.",
    table(["Part", "#Risk", "#Fleet"], parts.map(cells)),
    first.risk > first.fleet_risk && [
      h("p.remark", `${words(first.component)}: the main reasons`),
      reasonList(first.reasons.filter(({ text }) => text)),
    ],
  );
}

function heldBy(alert) {
  const lines = rulesAndChecks(alert).map(({ text }) => capital(text));
  if (alert.in_register === false) lines.push("This wagon is not in the register.");
  const lead = heldByModel(alert) ? "Beside the risk:" : "What holds this alert open:";
  return (
    lines.length > 0 &&
    notice(
      h("b", lead),
      lines.map((line) => h("span.line", line)),
    )
  );
}

function doubts({ data_quality: found, risk }, reported) {
  const differs = percent(reported) !== percent(risk);
  const lead = differs
    ? `Some inputs are in doubt. Taken as reported, they would give ${percent(reported)}.`
    : "Some inputs are in doubt.";
  return (
    found.length > 0 &&
    notice(
      h("b", lead),
      found.map(({ text }) => h("span.line", capital(text))),
    )
  );
}

function actionsCard({ actions, advice }, tryOut) {
  const orders = new Map(state.model.work_orders.map((order) => [order.name, order.label]));
  const item = (action, place) =>
    h(
      "li",
      h(
        "div",
        h("b", capital(action.work_orders.map((name) => orders.get(name) ?? name).join(" + "))),
        h(
          "p.muted",
          effectOf(action),
          action.clears && h("span.clears", icon("check"), "clears the alert"),
        ),
      ),
      h(
        "button.button",
        { "data-key": `try/${place}`, onclick: () => tryOut.tryOrders(action.work_orders) },
        "Try",
      ),
    );
  if (actions.length)
    return card(
      "What to do",
      hasRisk() && "The model’s estimates, not proven effects.",
      h("ul.actions", actions.map(item)),
    );
  const otherwise = orders.size ? "Inspect the wagon." : "No work orders are listed in fleet.toml.";
  return card("What to do", null, nothing(advice ?? otherwise));
}

function whyNowCard({ reference, why_now: moves, risk }) {
  if (!reference) return card("Why now", null, nothing("There is no earlier score to compare with."));
  const span = `From ${percent(reference.risk)} on ${day(reference.as_of)} to ${percent(risk)}.`;
  return card("Why now", span, moves.length ? reasonList(moves) : nothing("Nothing has moved since then."));
}

function historyCard(alert) {
  const item = (entry) =>
    h(
      "li",
      h(
        "b",
        words(entry.step),
        entry.step === "resolved" && alert.resolution && ` (${alert.resolution.replace("_", " ")})`,
      ),
      entry.by && [" by ", h("bdi", entry.by)],
      h("p.muted", `${moment(entry.at)} · `, hasRisk() && `risk ${percent(entry.risk)}, `, entry.severity),
      entry.note && h("blockquote", entry.note),
    );
  const entries = alert
    ? h("ol.timeline", alert.history.toReversed().map(item))
    : nothing("This wagon has had no alert.");
  return card(alert?.resolution ? "Its last alert" : "The alert’s history", null, entries);
}

function maintenanceCard(works, more) {
  const listed = (some) =>
    table(
      ["Date", "Kind", "Component", "Code"],
      some.map((w) => [day(w.time), words(w.kind), w.component, w.code]),
    );
  if (!works.length) return card("Maintenance", null, nothing("None is on record."));
  return card(
    "Maintenance",
    null,
    listed(works.slice(0, WORKS_SHOWN)),
    works.length > WORKS_SHOWN && more(listed(works.slice(WORKS_SHOWN))),
  );
}
