// Holds opencode's file tools to a member's boundary, which its own rules cannot do: they judge a
// path before its links are followed. cafleet puts BOUNDARY and PROTECTED above this text.
import fs from "node:fs";
import path from "node:path";

const READING = ["read", "grep", "glob", "list"];
const WRITING = ["edit", "write", "multiedit", "patch", "apply_patch"];

const within = (file, folder) => (file + "/").startsWith(path.join(folder, "/"));

// Where a path leads, even if the end of it does not exist yet.
function follow(file, hops = 40) {
  const parent = path.dirname(file);
  if (parent === file) return file;
  const here = path.join(follow(parent, hops), path.basename(file));
  if (!fs.lstatSync(here, { throwIfNoEntry: false })?.isSymbolicLink()) return here;
  if (!hops) throw new Error(`${file} has too many links`);
  const target = fs.readlinkSync(here);
  return follow(path.isAbsolute(target) ? target : `${path.dirname(here)}/${target}`, hops - 1);
}

const canRead = (file) => !["/proc", ...BOUNDARY.hidden].some((one) => within(file, one));

function canWrite(file) {
  const roots = BOUNDARY.writable.filter((folder) => within(file, folder));
  const names = roots.flatMap((root) => path.relative(root, file).toLowerCase().split("/"));
  const isGuarded = BOUNDARY.read_only.some((one) => within(file, one));
  return roots.length && canRead(file) && !isGuarded && !names.some((n) => PROTECTED.includes(n));
}

function pathsIn(args) {
  const headers = /^\s*\*\*\* (?:\w+ File|Move to):(.*)$/gm;
  const patched = [...(args.patchText ?? "").matchAll(headers)].map((match) => match[1].trim());
  return [args.filePath, args.path, ...patched].filter(Boolean);
}

export const CafleetGuard = async ({ directory }) => ({
  // The file tools are denied until this runs, so a guard that fails to load leaves them off.
  config: async (config) => {
    const rules = config.agent.cafleet.permission;
    for (const tool of [...READING, "edit"]) rules[tool] = "allow";
  },
  "tool.execute.before": async ({ tool }, { args }) => {
    const check = WRITING.includes(tool) ? canWrite : READING.includes(tool) && canRead;
    for (const given of check ? pathsIn(args) : []) {
      // A `..` after a link leads elsewhere for the system than it does as text.
      const whole = path.isAbsolute(given) ? given : `${directory}/${given}`;
      if (![whole, path.resolve(whole)].every((file) => check(follow(file)))) {
        throw new Error(`cafleet: ${given} is outside this member's boundary`);
      }
    }
  },
  "tool.execute.after": async ({ tool }, result) => {
    if (tool !== "grep") return;
    const files = result.output.split(/^(?=\/.*:$)/m);
    const isShown = (text) => !text.startsWith("/") || canRead(follow(text.split(/:$/m)[0]));
    result.output = files.filter(isShown).join("");
  },
});
