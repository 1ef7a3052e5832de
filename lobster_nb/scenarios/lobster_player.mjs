// Plays many scenarios at once on real Lobster, through the `core` API that OpenClaw's plugin uses.
//
// Python's end is lobster_process.py. Each line on stdin and stdout is a JSON message, whose `id`
// names a play and whose `kind` is one of these:
//
//   in:  open {root, shim}, request {request, env, cwd}, response {number, status, text}, close
//   out: envelope {envelope}, post {number, url, body}, alive (every second, with no id)
import { AsyncLocalStorage } from "node:async_hooks";
import childProcess from "node:child_process";
import fs from "node:fs/promises";
import { createRequire, syncBuiltinESMExports } from "node:module";
import path from "node:path";
import { Readable } from "node:stream";
import { pathToFileURL } from "node:url";

const plays = new Map();
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

// The play on whose behalf Lobster is working. Node carries it along every `await` and timer.
const current = new AsyncLocalStorage();

// Lobster puts the process's variables under those of a request, and steps must get only the latter.
for (const name of Object.keys(process.env)) delete process.env[name];

// Lobster takes a step's relative `cwd`, and a template's file, from the folder of the process and
// not from `ctx.cwd`. A process has only one folder, so each play is told its own instead.
const { cwd } = process;
const { readFile } = fs;
process.cwd = () => current.getStore()?.root ?? cwd();
fs.readFile = (file, ...rest) =>
  readFile(typeof file === "string" ? path.resolve(file) : file, ...rest);

// Whatever Lobster starts, it gets the play's shim, which asks Python for the answer. So it does not
// matter how a step finds its program: by a path, on its own PATH, or as its own shell. The shim is
// a real process, so Lobster's pipes, timeouts and signals work as they always do.
const { spawn } = childProcess;
childProcess.spawn = (program, words, options) => {
  const { root, shim, children, abort } = current.getStore();
  abort.signal.throwIfAborted();
  const folder = path.resolve(root, options.cwd ?? ".");
  const child = spawn(shim[0], [...shim.slice(1), program, ...words], { ...options, cwd: folder });
  children.add(child);
  child.once("exit", () => children.delete(child));
  return child;
};

// The stand-in for the gateway. Lobster drops all of a gateway's URL but the host and port, so one
// server could not tell the plays apart. Here the play is known, and the request goes to Python.
globalThis.fetch = (url, { body, signal }) =>
  new Promise((resolve, reject) => {
    const { id, posts, abort } = current.getStore();
    for (const each of signal ? [abort.signal, signal] : [abort.signal]) {
      each.throwIfAborted();
      each.addEventListener("abort", () => reject(each.reason), { once: true });
    }
    send({ id, kind: "post", number: posts.push(resolve) - 1, url: String(url), body });
  });

syncBuiltinESMExports();
const core = createRequire(process.argv[2]).resolve("@clawdbot/lobster/core");
const { runToolRequest, resumeToolRequest } = await import(pathToFileURL(core));

const handlers = {
  open({ id, root, shim }) {
    plays.set(id, { id, root, shim, children: new Set(), posts: [], abort: new AbortController() });
  },

  async request({ id, request, env, cwd }) {
    const play = plays.get(id);
    const handle = request.token ? resumeToolRequest : runToolRequest;
    const ctx = { env, cwd, stdin: Readable.from([]), signal: play.abort.signal };
    const envelope = await current
      .run(play, handle, { ...request, ctx })
      .catch((error) => ({ error: { message: String(error) } }));
    send({ id, kind: "envelope", envelope });
  },

  response({ id, number, status, text }) {
    plays.get(id)?.posts[number](new Response(text || null, { status }));
  },

  close({ id }) {
    const { children, abort } = plays.get(id);
    plays.delete(id);
    for (const child of children) child.kill("SIGKILL");
    abort.abort();
  },
};

// Python takes silence to mean that one play keeps this process busy, and holds up the others.
setInterval(() => plays.size && send({ kind: "alive" }), 1000);

// Not `readline`, which also ends a line at U+2028.
let unfinished = "";
for await (const chunk of process.stdin.setEncoding("utf8")) {
  const lines = chunk.split("\n");
  lines[0] = unfinished + lines[0];
  unfinished = lines.pop();
  for (const message of lines.map((line) => JSON.parse(line))) handlers[message.kind](message);
}
for (const id of plays.keys()) handlers.close({ id });
process.exit();
