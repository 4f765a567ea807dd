"""Reads messages, and answers each request on a thread of its own."""

import json
import sys
import threading

from . import changes, prompts, resources, rounds, tasks, tools
from .wire import INVALID_PARAMS, META, METHOD_NOT_FOUND, Handler, Json, RpcError, is_modern, responses, send

INFO = {"name": "suite", "version": "1"}
CAPABILITIES: Json = {
    "completions": {},
    "logging": {},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "tools": {"listChanged": True},
}
CACHEABLE = ("/list", "resources/read", "server/discover")
TOOLS = tools.TOOLS | rounds.TOOLS | tasks.TOOLS | changes.TOOLS


def discover(_: Json) -> Json:
    capabilities: Json = CAPABILITIES | {"extensions": {tasks.EXTENSION: {}}}
    return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "_meta": {META + "serverInfo": INFO}}


def define(name: str) -> Json:
    schema = {"type": "object"} | tools.SCHEMAS.get(name, {})
    return {"name": name, "description": f"Version {changes.versions['tools']}", "inputSchema": schema}


METHODS: dict[str, Handler] = {
    "initialize": lambda _: {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "serverInfo": INFO},
    "server/discover": discover,
    "ping": lambda _: {},
    "logging/setLevel": lambda _: {},
    "tools/list": lambda _: {"tools": [define(name) for name in sorted(TOOLS)]},
    "tools/call": lambda params: TOOLS[params["name"]](params),
    **prompts.METHODS,
    **resources.METHODS,
    **tasks.METHODS,
}


def result_of(method: str, params: Json) -> Json:
    if method not in METHODS:
        raise RpcError(METHOD_NOT_FOUND, "There is no such method")
    try:
        result = METHODS[method](params)
    except KeyError as missing:
        raise RpcError(INVALID_PARAMS, f"{missing} is missing or unknown") from missing
    if not is_modern(params):
        return result
    caching: Json = {"ttlMs": 0, "cacheScope": "private"} if method.endswith(CACHEABLE) else {}
    return {"resultType": "complete"} | caching | result


def answer(request: Json) -> None:
    try:
        send(id=request["id"], result=result_of(request["method"], request.get("params", {})))
    except RpcError as error:
        send(id=request["id"], error=error.body)


def main() -> None:
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            responses[message["id"]].put(message)
        elif message["method"] == "subscriptions/listen":
            changes.listen(message)
        elif message["method"] == "notifications/cancelled":
            changes.listeners.pop(message["params"]["requestId"], None)
        elif "id" in message:
            threading.Thread(target=answer, args=[message], daemon=True).start()


main()
