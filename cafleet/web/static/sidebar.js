// The roster, the most urgent first, and the monitor's controls.

import { h, plural, reconcile } from "./dom.js";
import { api } from "./server.js";

export function reason(member) {
  return member.held && member.held !== member.detail
    ? `${member.detail}; mail is held: ${member.held}`
    : member.detail;
}

export const stateBadge = (member) =>
  h("span", { class: `state ${member.attention ? "attention" : member.state}` }, member.state);

function monitorCard(fleet) {
  const [liveness, outcome] = [h("span", { class: "state" }), h("p", { role: "status", class: "quiet" })];
  const interval = h("input", { type: "number", min: 0, required: true });
  const act = (done, ...request) =>
    api(fleet.fleet_id, ...request).then(
      () => (outcome.textContent = done),
      (error) => (outcome.textContent = error.message),
    );
  const save = (event) => {
    event.preventDefault();
    act("Interval saved.", "monitor", "PATCH", { wake_interval_seconds: interval.valueAsNumber });
  };
  const wake = () => act("Wake requested.", "monitor/wake", "POST");
  const controls = h(
    "fieldset",
    { disabled: true },
    h("label", {}, "Wake interval (s)", interval),
    h("button", {}, "Save"),
    h("button", { type: "button", onclick: wake }, "Wake now"),
  );
  let last = {};
  return {
    node: h("form", { class: "monitor", onsubmit: save }, h("h2", {}, "Monitor", liveness), controls, outcome),
    show(monitor) {
      controls.disabled = !monitor.running;
      liveness.className = `state ${monitor.running ? "working" : "idle"}`;
      liveness.textContent = monitor.running ? `running, every ${monitor.tick_seconds} s` : "stopped";
      if (monitor.wake_interval_seconds !== last.wake_interval_seconds) {
        interval.value = monitor.wake_interval_seconds ?? "";
      }
      if (monitor.running !== last.running) {
        const start = `cafleet monitor ${fleet.fleet_id} --supervise`;
        outcome.replaceChildren(...(monitor.running ? [] : ["Start it with ", h("code", {}, start)]));
      }
      last = monitor;
    },
  };
}

export function sidebar(fleet) {
  const base = `#/fleets/${fleet.fleet_id}`;
  const [roster, monitor] = [h("ul", { class: "roster" }), monitorCard(fleet)];
  const link = (key, path, ...children) => h("a", { href: `${base}/${path}`, "data-key": key }, ...children);
  const row = (member) =>
    h(
      "li",
      { class: member.attention ? "attention" : null },
      link(
        member.member_id,
        `members/${member.member_id}`,
        h("strong", {}, member.name),
        member.unacked > 0 && h("span", { class: "count" }, `${member.unacked} unread`),
        stateBadge(member),
        h("small", {}, reason(member)),
        member.worktree && h("small", {}, `${member.worktree.branch}, ${plural(member.worktree.ahead ?? 0, "commit")} ahead`),
      ),
    );
  const views = h("div", { class: "tabs" }, link("members", "members", "Timeline"), link("machines", "machines", "Machines"));
  const node = h("aside", {}, h("nav", { "aria-label": "Fleet" }, views, roster), monitor.node);
  let chosen;
  const mark = () => {
    for (const one of node.querySelectorAll("nav a")) {
      one.ariaCurrent = one.dataset.key === String(chosen) ? "page" : null;
    }
  };
  return {
    node,
    choose(key) {
      chosen = key;
      mark();
    },
    status(frame) {
      reconcile(roster, frame.members, (member) => member.member_id, row);
      monitor.show(frame.monitor);
      mark();
    },
  };
}
