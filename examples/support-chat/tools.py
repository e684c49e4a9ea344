"""The shop, in SQLite. A call may come twice, so each write is known by its call's key."""

import os
import sqlite3
from contextlib import closing
from typing import Any

from stagebell import Call, Failure, agent, serve

TABLES = """
CREATE TABLE IF NOT EXISTS orders (number TEXT PRIMARY KEY, customer, item, cents);
CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, number TEXT UNIQUE, cents, settled DEFAULT 0);
CREATE TABLE IF NOT EXISTS mail (key PRIMARY KEY, text);
INSERT OR IGNORE INTO orders VALUES
    ('1001', 'ada', 'kettle', 4900), ('1002', 'ada', 'teapot', 2500), ('2001', 'ben', 'toaster', 3900);
"""


def sql(statement: str, *values: object) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(os.environ["SHOP_DB"], timeout=30, isolation_level=None)) as db:
        db.row_factory = sqlite3.Row
        db.executescript(TABLES)
        return [dict(row) for row in db.execute(statement, values)]


@agent
def orders(customer: str) -> list[dict[str, Any]]:
    return sql(
        "SELECT number, item, orders.cents, coalesce(refunds.cents, 0) AS refunded"
        " FROM orders LEFT JOIN refunds USING (number) WHERE customer = ? ORDER BY number",
        customer,
    )


@agent
def pay_back(customer: str, order: str, cents: int, call: Call) -> None:
    paid = sql("SELECT cents FROM orders WHERE number = ? AND customer = ?", order, customer)
    if not paid:
        raise Failure(f"you have no order {order}", final=True)
    if not 0 < cents <= paid[0]["cents"]:
        raise Failure(f"a refund of order {order} is from 1 to {paid[0]['cents']} cents", final=True)
    sql("INSERT OR IGNORE INTO refunds (key, number, cents) VALUES (?, ?, ?)", call.key, order, cents)
    if not sql("SELECT 1 FROM refunds WHERE key = ?", call.key):
        raise Failure(f"order {order} has had its refund", final=True)


@agent
def mail(text: str, call: Call) -> None:
    sql("INSERT OR IGNORE INTO mail VALUES (?, ?)", call.key, text)


if __name__ == "__main__":
    serve(orders, pay_back, mail)
