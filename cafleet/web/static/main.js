// Routing: #/fleets, #/fleets/ID/members, #/fleets/ID/members/ID/TAB and #/fleets/ID/machines.

import { composer } from "./composer.js";
import { machines } from "./diagram.js";
import { empty, h, plural, reconcile } from "./dom.js";
import { memberPanel } from "./member.js";
import { sidebar } from "./sidebar.js";
import { api, connect, refresher } from "./server.js";
import { timeline } from "./timeline.js";

const [screen, fleetName, verdict] = ["screen", "fleet-name", "verdict"].map((id) =>
  document.getElementById(id),
);
let fleets = null;
let shown = { parts: [] }; // each part has a node, and may have a method for each type of frame

const loadFleets = refresher(async () => {
  fleets = await api(null, "fleets");
  route();
});

const watch = connect((frame) => {
  if (frame.type === "changed") loadFleets();
  if (frame.fleet_id !== shown.fleet?.fleet_id) return;
  if (frame.type === "status") {
    if (frame.error) return pronounce(`Cannot see the panes: ${frame.error}`, "bad", "(?) ");
    shown.status = frame;
    summarise(frame.members);
  }
  for (const part of shown.parts) part[frame.type]?.(frame);
});

function pronounce(text, tone, mark = "") {
  Object.assign(verdict, { textContent: text, className: tone });
  document.title = `${mark}cafleet`;
}

function summarise(members) {
  const count = members.filter((member) => member.attention).length;
  const unknown = members.filter((member) => member.state === "unknown").length;
  if (count) pronounce(`${plural(count, "member")} ${count === 1 ? "needs" : "need"} you`, "bad", `(${count}) `);
  else if (unknown) pronounce(`${plural(unknown, "member")} unknown`, "unsure", "(?) ");
  else pronounce("Nothing needs you", "good");
}

function showPicker() {
  if (!shown.list) {
    shown = { parts: [], list: h("ul") };
    screen.replaceChildren(h("main", { class: "picker" }, h("h1", {}, "Fleets"), shown.list));
    fleetName.textContent = "";
    pronounce("", "");
    watch({});
  }
  const card = (fleet) =>
    h(
      "a",
      { href: `#/fleets/${fleet.fleet_id}/members` },
      h("strong", {}, fleet.name ?? "Unnamed"),
      h("span", { class: "quiet" }, `Fleet ${fleet.fleet_id} · ${plural(fleet.member_count, "member")}`),
    );
  const none = () => empty("No fleets yet", "Start one with ", h("code", {}, "cafleet up"), ".");
  reconcile(
    shown.list,
    fleets.length ? fleets : [null],
    (fleet) => fleet?.fleet_id,
    (fleet) => h("li", {}, fleet ? card(fleet) : none()),
  );
}

function showFleet(fleet, section, memberId, tab) {
  if (shown.hash === location.hash) return;
  if (shown.fleet?.fleet_id !== fleet.fleet_id) {
    shown = { fleet, side: sidebar(fleet), writer: composer(fleet), main: h("main") };
    screen.replaceChildren(shown.side.node, shown.main);
    fleetName.textContent = fleet.name ?? `Fleet ${fleet.fleet_id}`;
  }
  const content = memberId
    ? [memberPanel(fleet, memberId, tab), shown.writer]
    : section === "machines"
      ? [machines()]
      : [timeline(fleet, "timeline"), shown.writer];
  Object.assign(shown, { hash: location.hash, parts: [shown.side, ...content] });
  shown.main.replaceChildren(...content.map((part) => part.node));
  shown.side.choose(memberId || section);
  shown.writer.address(memberId);
  for (const part of shown.parts) {
    part.changed?.();
    if (shown.status) part.status?.(shown.status);
  }
  watch({ fleet_id: fleet.fleet_id, member_id: memberId || null });
}

function route() {
  if (!fleets) return;
  if (!location.hash && fleets.length === 1) {
    return location.replace(`#/fleets/${fleets[0].fleet_id}/members`);
  }
  const [, , fleetId, section, memberId, tab] = location.hash.split("/");
  const fleet = fleets.find((one) => one.fleet_id === Number(fleetId));
  if (fleet) showFleet(fleet, section ?? "members", Number(memberId), tab);
  else showPicker();
}

addEventListener("hashchange", route);
loadFleets();
