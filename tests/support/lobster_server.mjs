// Real Lobster in one long-lived process: a request on each line in, its envelope on a line out.
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";

const { runToolRequest, resumeToolRequest } = await import(process.argv[2]);

for await (const line of createInterface({ input: process.stdin })) {
  const { env, cwd, ...request } = JSON.parse(line);
  process.chdir(cwd);
  const handle = request.token ? resumeToolRequest : runToolRequest;
  const started = performance.now();
  const envelope = await handle({ ...request, ctx: { env, cwd, stdin: new PassThrough() } });
  const seconds = (performance.now() - started) / 1000;
  console.log(JSON.stringify({ envelope, seconds }));
}
