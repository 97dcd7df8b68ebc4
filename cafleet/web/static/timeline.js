// A list of messages, newest last: the fleet's timeline, or one member's inbox or sent mail.

import { empty, h, reconcile } from "./dom.js";
import { api, complain, refresher } from "./server.js";

const PAGE = 100;

// A broadcast's deliveries become one entry.
function entries(messages) {
  const groups = new Map();
  for (const message of messages) {
    const key = message.origin_message_id ?? message.message_id;
    groups.set(key, [...(groups.get(key) ?? []), message]);
  }
  return [...groups.values()];
}

function progress(message, named) {
  const stage = message.held ? `held: ${message.held}` : message.progress;
  return h("span", { class: `progress ${message.progress}` }, named && `${message.to_member_name}: `, stage);
}

function entry(fleet, group) {
  const [first] = group;
  const broadcast = first.origin_message_id !== null;
  const at = new Date(first.created_at);
  const today = at.toDateString() === new Date().toDateString();
  const body = h("p", { class: "body" }, first.body);
  const expand = ({ target }) =>
    api(fleet.fleet_id, `messages/${first.message_id}`).then(
      (whole) => {
        body.textContent = whole.body;
        target.remove();
      },
      (error) => complain(error.message),
    );
  const acknowledged = group.filter((message) => message.progress === "acknowledged").length;
  return h(
    "li",
    {},
    h(
      "div",
      { class: "heading" },
      h("strong", {}, first.from_member_name),
      h("span", { class: "quiet" }, "to"),
      h("strong", {}, broadcast ? "all" : first.to_member_name),
      h("time", { class: "quiet", datetime: first.created_at }, today ? at.toLocaleTimeString() : at.toLocaleString()),
      broadcast ? h("span", { class: "progress" }, `${acknowledged} of ${group.length} acknowledged`) : progress(first),
    ),
    body,
    first.cut && h("button", { onclick: expand }, "Show all"),
    broadcast && h("div", { class: "recipients" }, group.map((message) => progress(message, true))),
  );
}

export function timeline(fleet, path) {
  let messages = []; // newest first
  let search = "";
  const [list, notice] = [h("ol", { class: "messages" }), h("div")];
  const fetchPage = async (extra) => {
    const query = new URLSearchParams({ view: "page", limit: PAGE, search, ...extra });
    return (await api(fleet.fleet_id, `${path}?${query}`)).messages;
  };
  const draw = () => {
    reconcile(list, entries(messages.toReversed()), ([first]) => first.message_id, (group) => entry(fleet, group));
    const none = search ? empty("No match", "Search finds whole words and their beginnings.") : empty("No messages yet", "They appear here as they are sent.");
    notice.replaceChildren(messages.length ? "" : none);
  };

  let reset = true;
  const changed = refresher(async () => {
    const [afresh, limit] = [reset, reset ? PAGE : Math.min(Math.max(PAGE, messages.length + 1), 1000)];
    reset = false;
    const latest = await fetchPage({ limit });
    const following = afresh || scroller.scrollHeight - scroller.scrollTop < scroller.clientHeight + 40;
    // While somebody reads further up, nothing is taken from under them.
    const joint = following ? -1 : messages.findIndex((old) => old.message_id === latest.at(-1)?.message_id);
    messages = joint < 0 ? latest.slice(0, following ? PAGE : limit) : [...latest, ...messages.slice(joint + 1)];
    if (joint < 0) earlier.hidden = latest.length < PAGE;
    draw();
    if (following) scroller.scrollTop = scroller.scrollHeight;
  });

  const showEarlier = refresher(async () => {
    const older = await fetchPage({ before: messages.at(-1).message_id });
    const fromBottom = scroller.scrollHeight - scroller.scrollTop;
    [messages, earlier.hidden] = [[...messages, ...older], older.length < PAGE];
    draw();
    scroller.scrollTop = scroller.scrollHeight - fromBottom;
  });
  const earlier = h("button", { class: "earlier", hidden: true, onclick: showEarlier }, "Show earlier messages");
  const scroller = h("div", { class: "scroller", tabindex: 0, role: "log", "aria-label": "Messages" }, earlier, list, notice);
  const find = ({ target }) => {
    [search, reset] = [target.value, true];
    changed();
  };
  const finder = h("input", { type: "search", placeholder: "Search messages", "aria-label": "Search messages", oninput: find });
  const bar = path === "timeline" && h("div", { class: "bar" }, h("h1", {}, "Timeline"), finder);
  return { node: h("section", {}, bar, scroller), changed };
}
