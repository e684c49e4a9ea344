// node a2a.mjs JSONRPC|HTTP+JSON URL TOKEN
import assert from "node:assert/strict";
import { SendMessageRequest, Task, StreamResponse } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";

const [binding, url, token] = process.argv.slice(2);
const fetchImpl = (to, init) => {
  const headers = new Headers(init?.headers);
  headers.set("Authorization", `Bearer ${token}`);
  return fetch(to, { ...init, headers });
};
const connect = () => new ClientFactory({
  transports: [new (binding === "JSONRPC" ? JsonRpcTransportFactory : RestTransportFactory)({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
}).createFromUrl(url);

const message = (messageId, parts, more) => SendMessageRequest.fromJSON({ message: { messageId, role: "ROLE_USER", parts, ...more } });
const asks = (status) => [status.state, status.message?.parts[0].text];
async function all(stream) {
  const events = [];
  for await (const event of stream) events.push(StreamResponse.toJSON(event));
  return events;
}
const statusOf = (event) => (event.task ?? event.statusUpdate).status;

let client = await connect();
const send = async (...args) => Task.toJSON(await client.sendMessage(message(...args)));

const first = ["m-1", [{ text: "Ann" }, { data: { cents: 900 } }], { contextId: "chat-7" }];
let events = await all(client.sendMessageStream(message(...first)));
const { id, contextId } = events[0].task;
assert.equal(contextId, "chat-7");
assert.deepEqual(asks(statusOf(events.at(-1))), ["TASK_STATE_INPUT_REQUIRED", "Where to, Ann?"]);
assert.equal((await send(...first)).id, id);

// The repeat of an answer is not taken for the next one.
for (let i = 0; i < 2; i++) {
  assert.deepEqual(asks((await send("m-2", [{ text: "7" }], { taskId: id })).status), ["TASK_STATE_INPUT_REQUIRED", "How long?"]);
}

client = await connect();
events = await all(client.resubscribeTask({ id }));
assert.deepEqual(asks(events[0].task.status), ["TASK_STATE_INPUT_REQUIRED", "How long?"]);
assert.equal(events[0].task.status.message.parts[1].data.questions[0].field, "days");
await assert.rejects(send("m-3", [{ text: "a week" }], { taskId: id }), /days/);
for (let i = 0; i < 2; i++) {
  const task = await send("m-4", [{ data: { days: 3 } }], { taskId: id });
  assert.deepEqual([task.status.state, task.artifacts[0].parts[0].text], ["TASK_STATE_COMPLETED", "Ann: 3 days in 7 for 900"]);
}
await assert.rejects(all(client.resubscribeTask({ id })), { name: /UnsupportedOperation/ });
await assert.rejects(client.cancelTask({ id }), { name: /TaskNotCancelable/ });
await assert.rejects(client.getTask({ id: "none" }), { name: /TaskNotFound/ });

const other = await send("m-5", [{ text: "Bob" }]);
assert.equal(Task.toJSON(await client.cancelTask({ id: other.id })).status.state, "TASK_STATE_CANCELED");
assert.equal(Task.toJSON(await client.getTask({ id: other.id })).status.state, "TASK_STATE_CANCELED");
