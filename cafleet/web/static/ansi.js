// A captured screen as coloured text. Every escape but SGR is dropped.

import { h } from "./dom.js";

const BASIC = "1b1f27 e5646e 7fc47f e0bf6b 6aa6f0 c38ae6 5cc1c9 c9ced8 6b7385 ff8790 9be39b f5d98b 8fc0ff dcaaf7 82dde3 ffffff"
  .split(" ")
  .map((hex) => `#${hex}`);
const ESCAPES = /(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\))/;
const FLAGS = { 1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "reverse" };
const UNSET = { 22: ["bold", "dim"], 23: ["italic"], 24: ["underline"], 27: ["reverse"], 39: ["ink"], 49: ["paper"] };

function indexed(number) {
  if (number < 16) return BASIC[number];
  const level = (step) => (step % 6 ? 55 + 40 * (step % 6) : 0);
  const cube = [36, 6, 1].map((unit) => level(Math.floor((number - 16) / unit)));
  return `rgb(${number < 232 ? cube : Array(3).fill(8 + 10 * (number - 232))})`;
}

function restyle(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    const layer = [3, 9].includes(Math.floor(code / 10)) ? "ink" : "paper";
    if (code === 0) style = {};
    else if (code in FLAGS) style[FLAGS[code]] = true;
    else if (code in UNSET) for (const name of UNSET[code]) delete style[name];
    else if ([38, 48, 58].includes(code)) {
      const colour = codes.shift() === 5 ? indexed(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
      if (code !== 58) style[layer] = colour;
    } else if (code >= 30 && code < 48) style[layer] = BASIC[code % 10];
    else if (code >= 90 && code < 108) style[layer] = BASIC[8 + (code % 10)];
  }
  return style;
}

export function paint(capture) {
  let style = {};
  return capture.split(ESCAPES).flatMap((part, index) => {
    if (index % 2) {
      if (/^\x1b\[.*m$/.test(part)) style = restyle(style, part.slice(2, -1).split(";").map((code) => parseInt(code) || 0));
      return [];
    }
    const span = h("span", { class: Object.values(FLAGS).filter((flag) => style[flag]).join(" ") }, part);
    const [ink, paper] = style.reverse ? [style.paper ?? BASIC[0], style.ink ?? BASIC[7]] : [style.ink, style.paper];
    Object.assign(span.style, { color: ink ?? "", backgroundColor: paper ?? "" });
    return part ? [span] : [];
  });
}
