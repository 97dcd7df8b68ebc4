// Each machine, drawn from the table that runs: its states in a column, in the table's order.
// Edges that skip ahead bend to the right, and those that go back to the left.

import { h, svg } from "./dom.js";
import { api, refresher } from "./server.js";

const [WIDTH, HEIGHT, STEP, BEND] = [170, 30, 58, 15];
const FAULTS = ["failed", "timeout", "terminated"];
let chosen = "member";

const label = (edge) => (edge.guard ? `${edge.trigger} [${edge.guard}]` : edge.trigger);
const marks = (state) => [state.deadline && `deadline ${state.deadline} s`, state.defers && "defers termination"].filter(Boolean).join(", ");

function arrow(from, to, edges, taken) {
  const [start, end] = [from * STEP + HEIGHT / 2, to * STEP + HEIGHT / 2];
  const side = to > from ? 1 : -1;
  const [x, reach] = [(side * WIDTH) / 2, side * (WIDTH / 2 + 14 + Math.abs(to - from) * BEND)];
  const straight = to === from + 1;
  const d = straight
    ? `M0 ${start + HEIGHT / 2} V${end - HEIGHT / 2}`
    : `M${x} ${start + 5 * side} C${reach} ${start} ${reach} ${end} ${x} ${end - 5 * side}`;
  const fault = edges.every((edge) => FAULTS.includes(edge.trigger));
  return svg(
    "g",
    { class: `edge${fault ? " fault" : ""}${taken ? " taken" : ""}`, "data-source": edges[0].source },
    svg("title", {}, edges.map(label).join(", ")),
    svg("path", { d, "marker-end": "url(#head)" }),
    straight && svg("text", { x: 8, y: start + STEP / 2 + 3 }, edges[0].trigger),
  );
}

function drawing(machine, trail, explain) {
  const row = (name) => machine.states.findIndex((state) => state.name === name);
  const pairs = new Map();
  for (const edge of machine.transitions) {
    const key = `${edge.source} ${edge.target}`;
    pairs.set(key, [...(pairs.get(key) ?? []), edge]);
  }
  const taken = new Set(trail.map(([source, , target]) => `${source} ${target}`));
  const box = (state, index) => {
    const current = state.name === trail.at(-1)?.[2];
    const kinds = ["node", state.defers && "defers", state.final && "final", current && "current"];
    const show = () => explain(state);
    return svg(
      "g",
      { class: kinds.filter(Boolean).join(" "), transform: `translate(0 ${index * STEP})`, tabindex: 0, "aria-current": current && "step", onfocus: show, onmouseenter: show },
      svg("rect", { x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: state.final ? HEIGHT / 2 : 6 }),
      svg("text", { y: 20 }, state.name, state.deadline && svg("tspan", { dx: 6 }, `${state.deadline} s`)),
    );
  };
  const half = WIDTH / 2 + 20 + machine.states.length * BEND * 0.75;
  const head = { id: "head", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", orient: "auto" };
  return svg(
    "svg",
    { viewBox: `${-half} -4 ${2 * half} ${machine.states.length * STEP - 20}`, width: 2 * half, role: "group", "aria-label": `The ${machine.name} machine` },
    svg("marker", head, svg("path", { d: "M0 0L8 4L0 8z" })),
    [...pairs].map(([key, edges]) => arrow(row(edges[0].source), row(edges[0].target), edges, taken.has(key))),
    machine.states.map(box),
  );
}

export function machines() {
  let tables = [];
  let trails = null;
  let drawn;
  const [picker, canvas, legend] = [h("select", { "aria-label": "Machine" }), h("div"), h("div", { class: "legend" })];

  function draw() {
    const machine = tables.find((one) => one.name === chosen);
    const trail = trails?.[chosen] ?? [];
    if (!machine || drawn === (drawn = JSON.stringify([chosen, trail, !trails]))) return;
    const detail = h("div", {}, h("p", { class: "quiet" }, "Point at a state, or tab to it, for its edges. A thick border defers termination, and a dashed edge is a fault."));
    const explain = (state) => {
      for (const edge of canvas.querySelectorAll(".edge")) edge.classList.toggle("lit", edge.dataset.source === state.name);
      const edges = machine.transitions.filter((edge) => edge.source === state.name);
      detail.replaceChildren(
        h("h2", {}, state.name),
        h("p", {}, state.does, h("small", {}, marks(state))),
        h("ul", {}, edges.map((edge) => h("li", {}, `${label(edge)} → ${edge.target}`))),
      );
    };
    const steps = trail.slice(-8).map(([source, trigger, target]) => h("li", {}, `${source} → ${target} `, h("span", { class: "quiet" }, trigger)));
    const none = trails ? "This member has not run this machine." : "Choose a member to see where it is.";
    canvas.replaceChildren(drawing(machine, trail, explain));
    legend.replaceChildren(picker, h("p", {}, machine.about), h("h2", {}, "Last transitions"), steps.length ? h("ol", {}, steps) : h("p", { class: "quiet" }, none), detail);
  }

  picker.addEventListener("change", () => {
    chosen = picker.value;
    draw();
    picker.focus();
  });
  return {
    node: h("section", { class: "machines" }, legend, canvas),
    changed: refresher(async () => {
      if (tables.length) return;
      tables = await api(null, "machines");
      picker.replaceChildren(...tables.map(({ name }) => h("option", { selected: name === chosen }, name)));
      draw();
    }),
    member(frame) {
      trails = frame.trails;
      draw();
    },
  };
}
