// node mcp.mjs old|new URL, or old|new COMMAND ARGUMENT...
import assert from "node:assert/strict";

const [revision, where, ...args] = process.argv.slice(2);
const sdk = revision === "new"
  ? { ...(await import("@modelcontextprotocol/client")), ...(await import("@modelcontextprotocol/client/stdio")) }
  : Object.assign({}, ...(await Promise.all(
    ["client/index", "client/stdio", "client/streamableHttp", "types"].map((name) => import(`@modelcontextprotocol/sdk/${name}.js`)))));

const forms = [];
let replies = [];

async function connect() {
  const client = new sdk.Client({ name: "test", version: "1" }, {
    capabilities: { elicitation: { form: {} } },
    ...(revision === "new" && { versionNegotiation: { mode: "auto" } }),
  });
  client.setRequestHandler(revision === "new" ? "elicitation/create" : sdk.ElicitRequestSchema, ({ params }) => {
    forms.push(params.message);
    const content = replies.shift();
    return content ? { action: "accept", content } : { action: "decline" };
  });
  await client.connect(where.startsWith("http")
    ? new sdk.StreamableHTTPClientTransport(new URL(where))
    : new sdk.StdioClientTransport({ command: where, args, env: process.env }));
  if (revision === "new") assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
  return client;
}

let client = await connect();

async function call(name, given) {
  const result = await client.callTool({ name, arguments: given });
  assert(!result.isError, JSON.stringify(result));
  assert.doesNotMatch(JSON.stringify(result), /the-secret/);
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  return result.structuredContent;
}

const trip = (await client.listTools()).tools.find((tool) => tool.name === "trip");
assert.equal(trip.description, "Plans a trip.");
assert.deepEqual(Object.keys(trip.inputSchema.properties), ["cents", "id", "input", "thread"]);

// Two questions for the model, with a reconnect between them, and every request sent twice.
const start = { id: "t-1", input: "Ann", cents: 900 };
let run = await call("trip", start);
assert.deepEqual([run.status, run.repeat, run.questions[0].label], ["waiting", undefined, "Where to, Ann?"]);
assert.deepEqual(await call("trip", start), { ...run, repeat: true });
const city = { id: "t-1", visit: run.questions[0].visit, context: { city: "Oslo" } };
run = await call("answer", city);
await client.close();
client = await connect();
await client.listTools(); // after which the client checks each result against its schema
assert.deepEqual(await call("answer", city), run);
assert.deepEqual(await call("wait", { id: "t-1" }), run);
run = await call("answer", { id: "t-1", visit: run.questions[0].visit, context: { days: 3 } });
assert.deepEqual([run.status, run.output], ["completed", "Ann: 3 days in Oslo for 900"]);
assert.deepEqual(forms, []);

// Two questions for the person, in one call that has no id. One reply is refused, and asked for again.
replies = [{ verdict: "pay" }, { cents: 12, tags: '["a", ' }, { cents: 12, tags: '["a"]' }];
run = await call("grant", {});
assert.deepEqual([run.status, run.output, forms.length], ["completed", 'pay 12 ["a"]', 3]);
assert.match(forms[0], /Within the-secret/);
assert.match(forms[2], /not taken.*tags/);

// A form that is declined, or left blank, answers nothing.
run = await call("grant", {});
assert.deepEqual([run.status, run.questions[0].from, forms.length], ["waiting", "user", 4]);
replies = [{}];
assert.deepEqual([await call("wait", { id: run.id }), forms.length], [run, 5]);
assert.equal((await call("cancel", { id: run.id })).status, "cancelled");
assert.equal((await call("cancel", { id: run.id })).status, "cancelled");
await client.close();
