// One member: its live pane, its mail and its machines.

import { paint } from "./ansi.js";
import { machines } from "./diagram.js";
import { empty, h } from "./dom.js";
import { reason, stateBadge } from "./sidebar.js";
import { timeline } from "./timeline.js";

function pane() {
  const screen = h("pre", { class: "pane", tabindex: 0, "aria-label": "Live pane" });
  const node = h("section", {}, screen);
  let shown;
  return {
    node,
    member(frame) {
      if (shown === (shown = frame.pane ?? frame.error)) return;
      if (frame.error) return node.replaceChildren(empty("No pane to show", frame.error));
      const following = screen.scrollHeight - screen.scrollTop < screen.clientHeight + 20;
      screen.replaceChildren(...paint(frame.pane));
      if (!screen.isConnected) node.replaceChildren(screen);
      if (following) screen.scrollTop = screen.scrollHeight;
    },
  };
}

export function memberPanel(fleet, memberId, wanted) {
  const tabs = {
    pane,
    inbox: () => timeline(fleet, `members/${memberId}/inbox`),
    sent: () => timeline(fleet, `members/${memberId}/sent`),
    machines,
  };
  const chosen = Object.hasOwn(tabs, wanted) ? wanted : "pane";
  const content = tabs[chosen]();
  const link = (name) =>
    h(
      "a",
      { href: `#/fleets/${fleet.fleet_id}/members/${memberId}/${name}`, "aria-current": name === chosen && "page" },
      name[0].toUpperCase() + name.slice(1),
    );
  const about = h("div", { class: "about" });
  const links = h("nav", { class: "tabs", "aria-label": "Member" }, Object.keys(tabs).map(link));
  return {
    node: h("section", {}, h("div", { class: "bar" }, about, links), content.node),
    changed: content.changed,
    member: (frame) => frame.member_id === memberId && content.member?.(frame),
    status(frame) {
      const member = frame.members.find((one) => one.member_id === memberId);
      about.replaceChildren(
        h("h1", {}, member?.name ?? `Member ${memberId}`),
        member ? stateBadge(member) : "",
        h("small", {}, member ? reason(member) : "It is not on the roster."),
      );
    },
  };
}
