"""A stdio server whose definitions strict clients reject. odd_server.json has its result for each method."""

import json
import sys
from pathlib import Path

RESULTS = json.loads(Path(__file__).with_suffix(".json").read_text())

for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = RESULTS.get(message["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "There is no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
