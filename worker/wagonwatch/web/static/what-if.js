// Trying work orders and other values on a copy of the wagon.

import { paced, send } from "./api.js";
import { chartPlace } from "./charts.js";
import { fill, h, icon } from "./dom.js";
import { capital, percent, signed, whole } from "./format.js";
import { state } from "./live.js";
import { card, choice, field, notice } from "./parts.js";
import { hasRisk } from "./worklist-table.js";

export function whatIf(signal) {
  const { features, work_orders: orders } = state.model;
  const values = new Map();
  const boxes = new Map(
    orders.map(({ name }) => [name, h("input", { type: "checkbox", onchange: () => ask() })]),
  );
  const [picker, entry, changes, result] = [
    h("div"),
    h("div"),
    h(".changes"),
    h(".outcome", { "aria-live": "polite" }),
  ];
  const curve = chartPlace(signal, "This wagon’s risk as the chosen feature varies.");
  const drawing = h("div");
  let wagon = null;
  let feature = null;

  const ask = paced(async () => {
    const workOrders = [...boxes].filter(([, box]) => box.checked).map(([name]) => name);
    const given = {
      wagon_id: wagon.wagon_id,
      work_orders: workOrders,
      values: Object.fromEntries(values),
      curve: feature.name,
    };
    drawChanges();
    try {
      const [answer, figures] = await Promise.all([send("what-if", given), send("figures/what-if", given)]);
      fill(result, outcome(answer, workOrders.length + values.size > 0));
      if (hasRisk()) fill(drawing, curve(figures.ice));
      if (!entry.contains(document.activeElement)) drawEntry(answer.curve.value);
    } catch (error) {
      fill(result, h("p.problem", error.message));
    }
  }, 100);

  function set(name, value) {
    if (value === undefined) values.delete(name);
    else values.set(name, value);
    ask();
  }

  function drawEntry(value) {
    const { name, unit, training, is_category: isCategory } = feature;
    const known = training?.categories ?? [];
    const options = [
      ...(known.includes(value) ? [] : [["", value ?? "No data"]]),
      ...known.map((word) => [word, word]),
    ];
    const oninput = ({ target }) =>
      set(name, Number.isFinite(target.valueAsNumber) ? target.valueAsNumber : undefined);
    const control = isCategory
      ? choice(options, value, (word) => set(name, word || undefined))
      : h("input", {
          type: "number",
          step: "any",
          value: value == null ? "" : Number(value.toPrecision(6)),
          placeholder: "No data",
          oninput,
        });
    fill(entry, field(unit ? `Value (${unit})` : "Value", control));
  }

  function drawChanges() {
    const chip = ([name, value]) => {
      const text = `${capital(features.find((one) => one.name === name).label)}: ${value}`;
      return h(
        "button.chip",
        { "aria-label": `Undo ${text}`, "data-key": `undo/${name}`, onclick: () => set(name) },
        text,
        icon("close"),
      );
    };
    fill(changes, [...values].map(chip));
  }

  function pick(name) {
    feature = features.find((one) => one.name === name) ?? features[0];
    fill(entry);
    ask();
  }

  function tryOrders(names) {
    values.clear();
    for (const [name, box] of boxes) box.checked = names.includes(name);
    ask();
  }

  const order = ({ name, label, cost }) =>
    h("label.tick", boxes.get(name), h("span", capital(label)), h("span.muted", whole(cost)));
  const controls = h(
    ".stack",
    orders.length > 0 && h("fieldset", h("legend", "Do some work now"), orders.map(order)),
    h("fieldset", h("legend", "Change a value"), h(".pair", picker, entry), changes),
    h("div", h("button.button", { onclick: () => tryOrders([]) }, "Start again")),
  );
  const element = card(
    "What if",
    [
      "Tried on a copy of the latest score: nothing is stored.",
      hasRisk() && " The curve shows this wagon’s risk as the chosen feature alone varies (ICE).",
    ],
    h(".columns.wide-last", controls, h("div", result, drawing)),
  );

  return {
    element,
    follow(latest) {
      wagon = latest;
      if (feature) return ask();
      const first = wagon.assessment.reasons[0].feature;
      fill(
        picker,
        field(
          "Feature",
          choice(
            features.map(({ name, label }) => [name, capital(label)]),
            first,
            pick,
          ),
        ),
      );
      pick(first);
    },
    tryOrders(names) {
      tryOrders(names);
      element.scrollIntoView({ block: "center", behavior: "smooth" });
      boxes.get(names[0])?.focus({ preventScroll: true });
    },
  };
}

function outcome({ risk, risk_before: before, clears, cost, cautions }, changed) {
  if (!changed && !hasRisk()) return h("p.shift", h("span.muted", "Tick some work, or change a value."));
  if (!changed)
    return h(
      "p.shift",
      h("strong", percent(before)),
      h("span.muted", "now. Tick some work, or change a value."),
    );
  const verdict = clears
    ? h("span.clears", icon("check"), "would clear an alert")
    : h("span.muted", "would not clear an alert");
  if (!hasRisk()) return h("p.shift", verdict);
  return [
    h(
      "p.shift",
      h("span.before", `${percent(before)} →`),
      h("strong", percent(risk)),
      h("span", `${signed(100 * (risk - before))} points${cost ? ` for a cost of ${whole(cost)}` : ""}`),
      verdict,
    ),
    cautions.map((text) => notice(`${capital(text)}.`)),
  ];
}
