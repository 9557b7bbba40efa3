// The worklist: which wagons to pull, and why.

import { address, get, query } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { attributeLabel, plural, rough, whole } from "./format.js";
import { news, state } from "./live.js";
import { blank, choice, field, heading, livePanel, segments, tile, tiles } from "./parts.js";
import { alertTable, hasRisk } from "./worklist-table.js";

const PAGE = 25;
const VIEWS = {
  active: ["Active", ["open", "acknowledged"]],
  open: ["Open", ["open"]],
  acknowledged: ["Acknowledged", ["acknowledged"]],
  shelved: ["Shelved", ["shelved"]],
};

export function worklistPage(parameters, signal) {
  const chosen = readChoice(parameters);
  const cursors = [];
  const arrivals = new Set();
  const [summary, views, filters] = [h("div"), h("div"), h(".filters")];
  const download = h("a.button", { download: "worklist.csv" }, icon("download"), "Export CSV");
  const asked = () => ({ ...chosen, view: null, status: VIEWS[chosen.view][1] });

  function change(changes) {
    Object.assign(chosen, changes);
    cursors.length = 0;
    history.replaceState(null, "", `#/?${query(chosen)}`);
    list.refresh();
  }

  function turn(cursor) {
    if (cursor) cursors.push(cursor);
    else cursors.pop();
    list.refresh();
    list.element.scrollIntoView({ block: "start" });
  }

  async function load() {
    const [shown, first] = [{ ...chosen }, cursors.length * PAGE];
    download.href = address("alerts.csv", asked());
    const page = await get("alerts", { ...asked(), limit: PAGE, cursor: cursors.at(-1), reasons: 3 });
    return { ...page, shown, first, arrived: arrivals.size, last_event_id: null };
  }

  function draw(page) {
    const { status } = page.counts;
    const tab = ([view, [name, statuses]]) => [
      view,
      [name, h("span.count", whole(statuses.reduce((sum, one) => sum + status[one], 0)))],
    ];
    fill(summary, overview(page.counts, arrivals.size));
    fill(
      views,
      segments("Status", Object.entries(VIEWS).map(tab), chosen.view, (view) => change({ view })),
    );
    selects(page.facets, chosen, change)
      .flat()
      .forEach((fresh, place) => {
        const old = filters.children[place];
        if (!old) filters.append(fresh);
        // A list that someone has open would snap shut.
        else if (!old.contains(document.activeElement)) old.replaceWith(fresh);
      });
    if (!page.items.length && !page.first) return h(".card", emptiness(page, chosen));
    return h(".card.flush", page.plan && planLine(page.plan), alertTable(page, arrivals), pager(page, turn));
  }

  const list = livePanel(signal, load, draw, { pause: 300, rows: 9 });
  const onalert = ({ detail }) => {
    if (detail.type.endsWith(".raised")) arrivals.add(detail.data.alert_id);
    list.refresh();
  };
  news.addEventListener("alert", onalert, { signal });

  const search = h("input", {
    type: "search",
    value: chosen.q,
    maxlength: 200,
    placeholder: "Part of its id",
    oninput: () => change({ q: search.value }),
  });
  const slots = h("input", {
    type: "number",
    min: 1,
    max: 1000,
    value: chosen.slots,
    placeholder: Math.round(state.model.slots_per_week) || "Any",
    oninput: () => slots.validity.valid && change({ slots: slots.value }),
  });
  const planning = h(
    ".planning",
    field(
      "Order by",
      choice(orders(), chosen.order, (order) => change({ order })),
    ),
    field("Workshop slots", slots),
  );
  return [
    heading(
      "Worklist",
      hasRisk()
        ? `Wagons likely to fail within ${plural(state.model.horizon_days, "day")}, and what to do about each.`
        : "Wagons that break a rule, and what to do about each.",
      download,
    ),
    summary,
    h(".toolbar.viewing", views, planning),
    h(".toolbar.filtering", field("Wagon", search), filters),
    list.element,
  ];
}

function orders() {
  const byCost = state.model.miss_cost ? [["avoidable_cost", "Avoidable cost"]] : [];
  return [["urgency", "Urgency"], ...(hasRisk() ? [["risk", "Risk"], ...byCost] : [])];
}

function readChoice(parameters) {
  const one = (name, allowed) => allowed.find((value) => value === parameters.get(name)) ?? allowed[0];
  return {
    view: one("view", Object.keys(VIEWS)),
    order: one("order", orders().map(([name]) => name)),
    severity: one("severity", ["", "critical", "warning"]),
    q: parameters.get("q") ?? "",
    slots: parameters.get("slots") ?? "",
    attribute: parameters.getAll("attribute"),
  };
}

function overview({ status, severity, expected_failures: expected }, arrived) {
  const all = severity.warning + severity.critical;
  return tiles(
    tile(
      "Alerts",
      whole(all),
      state.health.wagons ? `among ${plural(state.health.wagons, "wagon")}` : "in all",
    ),
    tile("Critical", whole(severity.critical), `and ${plural(severity.warning, "warning")}`),
    tile(
      "Waiting for someone",
      whole(status.open),
      arrived ? `${whole(arrived)} raised as you watched` : "not acknowledged",
    ),
    hasRisk() && tile("Failures to expect", rough(expected), "if nothing is done"),
  );
}

function selects(facets, chosen, change) {
  const severities = [
    ["", "All"],
    ["critical", "Critical"],
    ["warning", "Warning"],
  ];
  const attribute = ([name, counts]) => {
    const isOwn = (pair) => pair.startsWith(`${name}:`);
    const own = chosen.attribute.find(isOwn);
    const values = Object.entries({ ...(own && { [own.slice(name.length + 1)]: 0 }), ...counts });
    const options = values.map(([value, count]) => [
      `${name}:${value}`,
      `${value || "None"} (${whole(count)})`,
    ]);
    const pick = (pair) =>
      change({ attribute: [...chosen.attribute.filter((other) => !isOwn(other)), pair].filter(Boolean) });
    return field(attributeLabel(name), choice([["", "All"], ...options], own, pick));
  };
  return [
    field(
      "Severity",
      choice(severities, chosen.severity, (severity) => change({ severity })),
    ),
    Object.entries(facets).map(attribute),
  ];
}

function planLine(plan) {
  const figure = (value, name) => value != null && h("span", h("b", rough(value)), ` ${name}`);
  return h(
    "p.plan",
    h("strong", icon("work"), `Plan for ${plural(plan.wagons, "wagon")}`),
    figure(plan.expected_failures, "failures to expect"),
    figure(plan.failures_avoided, "avoided by the work"),
    figure(plan.work_cost, "cost of the work"),
    figure(plan.avoidable_cost, "net saving"),
    h("span.muted", "by the model’s estimate"),
  );
}

function emptiness({ counts }, chosen) {
  if (counts.severity.warning + counts.severity.critical) {
    const reset = h("a.button", { href: location.hash === "#/" ? "#" : "#/" }, "Clear the filters");
    const hint = chosen.q
      ? "A wagon with no alert is found with “Go to wagon”, at the top."
      : "Other alerts are open.";
    return blank("search", "No alert matches", hint, reset);
  }
  if (state.health.stale || !state.health.wagons)
    return blank("clock", "No alert so far", "Alerts appear here as wagons are scored.");
  return blank("check", "No wagon needs attention", "New alerts appear here as they are raised.");
}

function pager({ first, items, total, next }, turn) {
  const button = (name, disabled, cursor) =>
    h("button.button", { disabled, "data-key": `pager/${name}`, onclick: () => turn(cursor) }, name);
  const range = items.length
    ? `${whole(first + 1)}–${whole(first + items.length)} of ${whole(total)}`
    : "No more alerts";
  return h(
    ".pager",
    h("span.muted", range),
    h(".buttons", button("Previous", !first), button("Next", !next, next)),
  );
}
