// The rows of the worklist.

import { actionButtons } from "./actions.js";
import { h, icon } from "./dom.js";
import { attributeLabel, capital, day, percent, plural, wagonLink, wagonName, whole } from "./format.js";
import { state } from "./live.js";
import { meter, reasonList, severityBadge, statusBadge } from "./parts.js";

/** `arrivals` are the ids of alerts raised while the page has been open. */
export function alertTable({ items, shown }, arrivals) {
  const column = (name, order) =>
    h(
      "th",
      { scope: "col", "aria-sort": order === shown.order && "descending" },
      name,
      order === shown.order && " ↓",
    );
  const priced = state.model.miss_cost != null;
  const head = [column("Wagon"), column(hasRisk() ? "Risk" : "Severity", "risk"), column("Why"), column("Suggested work")];
  return h(
    "table.worklist",
    { class: priced && "priced", "aria-label": "Open alerts" },
    h("thead", h("tr", head, priced && column("Avoidable cost", "avoidable_cost"), column("Status"))),
    h(
      "tbody",
      items.map((alert) => row(alert, priced, arrivals.has(alert.alert_id))),
    ),
  );
}

function row(alert, priced, isNew) {
  const attributes = Object.entries(alert.attributes).filter(([, value]) => value);
  const doubts = alert.data_quality;
  return h(
    "tr",
    { class: alert.planned && "planned" },
    h(
      "td.who",
      h(
        "a.wagon",
        { href: wagonLink(alert.wagon_id), "data-key": `${alert.alert_id}/open` },
        h("bdi", wagonName(alert.wagon_id)),
      ),
      h(
        ".facts",
        attributes.map(([name, value]) => h("bdi", { title: attributeLabel(name) }, value)),
      ),
      h(
        ".marks",
        isNew && h("span.badge.new", "New"),
        alert.planned && h("span.badge.slot", icon("work"), "In the plan"),
      ),
    ),
    h(
      "td.risk",
      hasRisk() && [h("strong", percent(alert.risk)), meter(alert.risk, alert.severity)],
      severityBadge(alert.severity),
    ),
    h(
      "td.why",
      rulesAndChecks(alert).map(({ text }) => h("p", h("b", capital(text)))),
      heldByModel(alert) && reasonList(alert.reasons),
      doubts.length > 0 &&
        h(
          "p.doubt",
          { title: doubts.map(({ text }) => text).join("\n") },
          icon("doubt"),
          `${plural(doubts.length, "input")} in doubt: ${[...new Set(doubts.map(({ issue }) => issue.replaceAll("_", " ")))].join(", ")}`,
        ),
    ),
    h("td.work", work(alert), heldByModel(alert) && firstPart(alert)),
    priced && h("td.saving", h("span.narrow", "Avoidable cost "), h("b", whole(alert.avoidable_cost))),
    h(
      "td.standing",
      h(".state", statusBadge(alert.status), h("span.muted", standing(alert))),
      actionButtons(alert, true),
    ),
  );
}

/** A model of rules alone gives a placeholder, which must not be shown as a risk. */
export const hasRisk = () => state.model.kind !== "rules";

/** An alert from an earlier release lists no triggers, and the model alone holds it. */
export const rulesAndChecks = ({ triggers = [] }) => triggers.filter(({ type }) => type !== "model");
export const heldByModel = ({ triggers }) => !triggers || triggers.some(({ type }) => type === "model");

function firstPart({ parts: [part] = [] }) {
  return part && h("p.muted", `Likeliest part: ${part.component}, ${percent(part.risk)}`);
}

function work(alert) {
  const [action] = alert.actions;
  if (!action) return h("span.muted", alert.advice ?? "Inspect");
  const remains = rulesAndChecks(alert).length ? ", alert stays" : ", still high";
  return [h("span", capital(alert.work)), h("p.muted", effectOf(action), !action.clears && remains)];
}

export function effectOf({ risk, cost }) {
  return hasRisk() ? `Cost ${whole(cost)} · risk after: ${percent(risk)}` : `Cost ${whole(cost)}`;
}

export function standing(alert) {
  if (alert.status === "shelved") return `until ${day(alert.shelved_until)}`;
  const by = alert.status === "acknowledged" && alert.history.findLast((entry) => entry.by)?.by;
  return by ? `by ${by}` : `since ${day(alert.raised_at)}`;
}
