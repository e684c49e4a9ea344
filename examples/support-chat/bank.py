"""Stands in for a payment provider: it sends a signed webhook for each refund, until one is taken."""

import hmac
import json
import os
import sys
import time

import httpx
from tools import sql

print("ready", flush=True)
while True:
    time.sleep(0.5)
    for refund in sql("SELECT * FROM refunds WHERE NOT settled"):
        settled = {"status": "succeeded", "amount": refund["cents"], "metadata": {"order": refund["number"]}}
        body = json.dumps({"id": refund["key"], "type": "refund.updated", "data": {"object": settled}})
        now = int(time.time())
        signature = hmac.digest(os.environ["PAYMENT_SECRET"].encode(), f"{now}.{body}".encode(), "sha256").hex()
        headers = {"Stripe-Signature": f"t={now},v1={signature}"}
        try:
            httpx.post(sys.argv[1], content=body, headers=headers, trust_env=False).raise_for_status()
        except httpx.HTTPError as error:
            print(error, file=sys.stderr)
        else:
            sql("UPDATE refunds SET settled = 1 WHERE key = ?", refund["key"])
