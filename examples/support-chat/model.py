"""Stands in for the model. It knows of orders, of refunds, and of what the customer has said before."""

import json
import re
from typing import Any

from scripted_model import Reply, serve

PACE = 0.05


def script(request: dict[str, Any]) -> Reply:
    messages = request["messages"]
    said = [message["content"] for message in messages if message["role"] == "user"]
    last, words = messages[-1], said[-1].lower()
    if last["role"] == "user":
        if "order" in words or "refund" in words:
            return Reply(calls={"orders": {}})
        if re.search(r"\bsa(y|id)\b", words) and len(said) > 1:
            return Reply(f"Your last message was: {said[-2]}", pace=PACE)
        return Reply("Hello! I can list your orders, ask for a refund, or tell you what you said.", pace=PACE)
    if messages[-2]["tool_calls"][0]["function"]["name"] == "refund":
        return Reply(f"About your refund: {last['content']}", pace=PACE)
    orders = json.loads(last["content"])
    if "refund" not in words:
        listed = "; ".join(
            f"{o['number']}, a {o['item']}, {o['cents']} cents, {o['refunded']} refunded" for o in orders
        )
        return Reply(f"Your orders: {listed or 'none'}.", pace=PACE)
    named = [o for o in orders if o["number"] in re.findall(r"\d+", words) or o["item"] in words]
    if not named:
        return Reply("Which of your orders is it? I find none like that.", pace=PACE)
    refund = {"order": named[0]["number"], "cents": named[0]["cents"]}
    return Reply("I will ask a clerk.", calls={"refund": refund}, pace=PACE)


serve(script)
