"""The scripted models. They know the sample scans by their bytes, and `small` has the quota for only four."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from scripted_model import Reply, serve

KEYS = ("supplier", "date", "net", "tax", "total", "doubt")
READINGS = {
    "bakery/flour.png": ("Millrace Flour", "2031-03-02", 410.00, 82.00, 492.00, ""),
    "bakery/fuel.png": ("Northgate Gas", "2031-03-05", 120.50, 24.10, 144.60, ""),
    "bakery/ovens.png": ("Firebrick Ovens", "2031-03-09", 99.00, 19.80, 113.80, "A stain covers part of the total."),
    "bakery/sugar.png": ("Beetfield Sugar", "2031-03-11", 64.00, 12.80, 76.80, ""),
    "bakery/yeast.png": ("Rising Cultures", "2031-03-12", 18.25, 3.65, 21.90, ""),
    "cycles/chains.png": ("Linkworks", "2031-03-03", 230.00, 46.00, 267.00, ""),
    "cycles/tyres.png": ("Roundabout Rubber", "2031-03-08", 540.00, 108.00, 648.00, ""),
    "ferry/rope.png": ("Quayside Chandlery", "2031-03-04", 75.00, 15.00, 90.00, ""),
}
UNKNOWN = ("", "", 0, 0, 0, "The scripted model knows only the sample scans.")
SCANS = {base64.b64encode((Path(__file__).parent / "scans" / name).read_bytes()).decode(): name for name in READINGS}

quota = iter(range(4))


def read(request: dict[str, Any]) -> Reply:
    if request["model"] == "small" and next(quota, None) is None:
        return Reply("You exceeded your current quota.", status=429, code="insufficient_quota")
    sent = json.dumps(request["messages"])
    name = next((name for content, name in SCANS.items() if content in sent), "")
    print(f"{request['model']} reads {name}", flush=True)
    reading = dict(zip(KEYS, READINGS.get(name, UNKNOWN), strict=True))
    return Reply(json.dumps(reading), pace=float(os.environ.get("PACE", "0.01")))


serve(read)
