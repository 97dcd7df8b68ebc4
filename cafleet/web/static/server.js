// Talking to the server, and saying so when that fails.

import { h } from "./dom.js";

const SILENCE_MS = 10_000;
const banner = document.getElementById("banner");
let connected = true;

export function complain(text, retry) {
  banner.replaceChildren(text, retry ? h("button", { onclick: retry }, "Retry") : "");
  banner.hidden = false;
}

export async function api(fleetId, path, method = "GET", body = undefined) {
  const headers = fleetId ? { "X-Fleet-Id": fleetId } : {};
  const response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// One run at a time, and one more if it was asked for meanwhile. A failure keeps the old data.
export function refresher(load) {
  let running = false;
  let again = false;
  return async function refresh() {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      try {
        await load();
        if (connected) banner.hidden = true;
      } catch (error) {
        if (connected) complain(`Could not refresh: ${error.message}`, refresh);
      }
      if (again) await new Promise((resolve) => setTimeout(resolve, 100));
    }
    running = false;
  };
}

// Returns the function that tells the server what this tab shows.
export function connect(onFrame) {
  let socket;
  let silence;
  let wish = {};
  let pause = 250;
  // Nobody is watching a hidden tab's pane. Its title still needs the roster.
  const tell = () =>
    socket.readyState === WebSocket.OPEN &&
    socket.send(JSON.stringify(document.hidden ? { fleet_id: wish.fleet_id } : wish));

  async function drop() {
    clearTimeout(silence);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    connected = false;
    document.body.classList.add("stale");
    complain("Reconnecting to the server… What you see may be out of date.");
    setTimeout(open, (pause = Math.min(pause * 1.5, 2000)));
    const probe = await fetch("/api/fleets", { signal: AbortSignal.timeout(2000) }).catch(() => null);
    if (probe?.status === 401) complain("Signed out. Open the URL that cafleet server printed.");
  }

  function expectFrame() {
    clearTimeout(silence);
    silence = setTimeout(drop, SILENCE_MS);
  }

  function open() {
    socket = new WebSocket(`ws://${location.host}/api/ws`);
    expectFrame();
    socket.onopen = () => {
      [connected, banner.hidden, pause] = [true, true, 250];
      document.body.classList.remove("stale");
      tell();
    };
    socket.onmessage = (event) => {
      expectFrame();
      onFrame(JSON.parse(event.data));
    };
    socket.onclose = drop;
  }
  open();
  document.addEventListener("visibilitychange", tell);
  return (shown) => {
    wish = shown;
    tell();
  };
}
