// Sends webhooks of each kind to the URL in the first argument, signed by their makers' libraries.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { sign } from "@octokit/webhooks-methods";
import bolt from "@slack/bolt";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";

const { STANDARD_SECRET, STRIPE_SECRET, PLAIN_SECRET } = process.env;
const wrong = "whsec_" + Buffer.from("another secret, of enough bytes").toString("base64");
const text = "grüße ✓";

// Each returns the headers for a body, an id, and a time in seconds.
const signers = {
  standard: (body, id, time, secret = STANDARD_SECRET) => ({
    "webhook-id": id,
    "webhook-timestamp": String(time),
    // As while a secret is being replaced.
    "webhook-signature": [wrong, secret].map((s) => new Webhook(s).sign(id, new Date(time * 1000), body)).join(" "),
  }),
  github: async (body, id, _time, secret = PLAIN_SECRET) => ({
    "x-hub-signature-256": await sign(secret, body),
    "x-github-delivery": id + Math.random(),
    "x-github-event": "push",
  }),
  stripe: (body, _id, time, secret = STRIPE_SECRET) => ({
    "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload: body, secret, timestamp: time }),
  }),
  // Slack's library only verifies, so it vouches for each signature.
  slack: (body, _id, time, secret = PLAIN_SECRET) => {
    const signature = "v0=" + createHmac("sha256", secret).update(`v0:${time}:${body}`).digest("hex");
    const headers = { "x-slack-signature": signature, "x-slack-request-timestamp": time };
    bolt.verifySlackRequest({ signingSecret: secret, body, headers, nowMilliseconds: time * 1000 });
    return headers;
  },
};

async function post(kind, body, headers, status) {
  const reply = await fetch(`${process.argv[2]}/${kind}`, { method: "POST", body, headers: await headers });
  const answer = await reply.text();
  assert.equal(reply.status, status, `${kind}: ${answer}`);
  return answer;
}

const now = Math.floor(Date.now() / 1000);
for (const [kind, headers] of Object.entries(signers)) {
  const body = (id, attempt) => JSON.stringify({ id, event_id: id, text: `${id} ${text}`, attempt }, null, 2);
  await post(kind, body("one", 1), headers(body("one", 1), "one", now - 200), 200);
  // A second try is signed anew, and only GitHub's must have the same body.
  const again = body("one", kind === "github" ? 1 : 2);
  await post(kind, again, headers(again, "one", now), 200);
  await post(kind, body("two"), headers(body("two"), "two", now), 200);

  const bad = body("bad");
  await post(kind, bad, headers(bad, "bad", now, wrong), 401);
  await post(kind, bad + " ", headers(bad, "bad", now), 401);
  await post(kind, bad, {}, 401);
  for (const time of kind === "github" ? [] : [now - 400, now + 400]) {
    await post(kind, bad, headers(bad, "bad", time), 401);
  }
}

const ping = JSON.stringify({ zen: "Keep it simple.", hook_id: 1 });
await post("github", ping, signers.github(ping), 200);
const verification = JSON.stringify({ type: "url_verification", challenge: "<b>3eZ" });
assert.equal(await post("slack", verification, signers.slack(verification, "", now), 200), "<b>3eZ");
for (const time of [now - 1, now, now]) {
  await post("slack", "command=%2Fship", signers.slack("command=%2Fship", "", time), 200);
}
