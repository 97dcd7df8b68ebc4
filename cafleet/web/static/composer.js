// Writing to @member or @all, as the Director.

import { h } from "./dom.js";
import { api } from "./server.js";

export function composer(fleet) {
  let members = [];
  let addressee = null; // who gets a text with no @, on a member's own page
  const input = h("textarea", { rows: 1, "aria-label": "Message" });
  const [button, problem] = [h("button", { class: "primary" }, "Send"), h("p", { role: "alert" })];
  const handles = () => [
    ["all", "*"],
    ...members.filter((member) => member.kind !== "director").flatMap((member) => [
      [member.name, member.member_id],
      [String(member.member_id), member.member_id],
    ]),
  ];

  // Names can hold spaces, so the longest that fits is meant.
  function parse(text) {
    if (!text.startsWith("@") && addressee) return [addressee, text];
    const fits = ([name]) => text.toLowerCase().replace(/\s/g, " ").concat(" ").startsWith(`@${name.toLowerCase()} `);
    const [best, next] = handles().filter(fits).sort(([a], [b]) => b.length - a.length);
    if (!best) throw new Error("Start with @all, or with @ and a member's name or id.");
    if (next?.[0].length === best[0].length && next[1] !== best[1]) {
      throw new Error(`Two members answer to @${best[0]}; use an id, such as @${next[1]}.`);
    }
    return [best[1], text.slice(best[0].length + 2)];
  }

  async function submit(event) {
    event.preventDefault();
    if (button.disabled) return;
    const typed = input.value;
    try {
      const [to_member_id, text] = parse(typed.trim());
      button.disabled = true;
      await api(fleet.fleet_id, "messages/send", "POST", { from_member_id: fleet.director_member_id, to_member_id, text });
      if (input.value.startsWith(typed)) input.value = input.value.slice(typed.length);
      problem.textContent = "";
    } catch (error) {
      problem.textContent = error.message;
    }
    button.disabled = false;
  }

  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
    const [completion] = handles().find(([name]) => `@${name}`.startsWith(input.value)) ?? [];
    if (event.key === "Tab" && !event.shiftKey && input.value.length > 1 && completion) {
      event.preventDefault();
      input.value = `@${completion} `;
    }
  });

  return {
    node: h("form", { class: "composer", onsubmit: submit }, input, button, problem),
    status: (frame) => (members = frame.members),
    address(memberId) {
      addressee = memberId;
      input.placeholder = memberId ? "Write to this member" : "@member or @all, then your message";
    },
  };
}
