// Runs a claim through a client that has only the document to go by.
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

declare const process: { argv: string[] };
type Run = components["schemas"]["Run"];
type Problem = components["schemas"]["Problem"];

const api = createClient<paths>({ baseUrl: process.argv[2] });

function sure<T>(reply: { data?: T; error?: Problem }): T {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

const query = { wait: "1m" };
const header = { "Idempotency-Key": "claim 1" };
let run: Run = sure(await api.POST("/v1/runs", { params: { query, header }, body: { machine: "claim", input: "a kettle", priority: "high" } }));
const path = { id: run.id };
while (run.status === "waiting") {
  const { field = "", from, visit } = run.waiting[0];
  run = sure(await api.POST("/v1/runs/{id}/answer", { params: { path, query }, body: { visit, context: { [field]: `by ${from}` } } }));
}
console.log(run.status, run.output);

const listed = sure(await api.GET("/v1/runs", { params: { query: { status: "completed", roots: true } } }));
const history = sure(await api.GET("/v1/runs/{id}/history", { params: { path } }));
console.log(listed.items.map((row) => row.machine).join(), history.items.at(-1)?.type);
console.log(sure(await api.GET("/v1/runs/{id}/fields/{field}", { params: { path: { ...path, field: "reason" } }, parseAs: "text" })));

await api.DELETE("/v1/runs/{id}", { params: { path } });
const gone = await api.GET("/v1/runs/{id}", { params: { path } });
const code: "invalid" | "not_found" | "refused" | "unavailable" | undefined = gone.error?.code;
console.log(gone.response.status, code);

// The types must also refuse what the API would.
export async function mistakes(): Promise<void> {
  // @ts-expect-error: a start names its machine
  await api.POST("/v1/runs", { body: { input: "a kettle" } });
  // @ts-expect-error: there is no such status
  await api.GET("/v1/runs", { params: { query: { status: "done" } } });
  // @ts-expect-error: a run that has not completed has no output
  run.output.trim();
}
