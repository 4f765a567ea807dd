"""Messages to the client, and the pieces that they are made of."""

import json
import queue
import threading
import uuid
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
# Takes a request's params and gives its result.
Handler = Callable[[Json], Json]

META = "io.modelcontextprotocol/"
STRING: Json = {"type": "string"}
INVALID_PARAMS = -32602
METHOD_NOT_FOUND = -32601
MISSING_CAPABILITY = -32021

output_lock = threading.Lock()
responses: dict[str, queue.Queue[Json]] = {}


class RpcError(Exception):
    def __init__(self, code: int, message: str, **data: Any) -> None:
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


def send(**message: Any) -> None:
    with output_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(request: Json) -> Json:
    """Sends a request to a legacy client, and waits for its result."""
    request_id = str(uuid.uuid4())
    responses[request_id] = queue.Queue()
    send(id=request_id, **request)
    response = responses[request_id].get()
    if "error" in response:
        raise RpcError(response["error"]["code"], response["error"]["message"])
    return dict(response["result"])


def is_modern(params: Json) -> bool:
    return META + "protocolVersion" in params.get("_meta", {})


def capabilities(params: Json) -> Json:
    """What a modern client has declared in this request."""
    return dict(params.get("_meta", {}).get(META + "clientCapabilities", {}))


def missing_capability(**required: Json) -> RpcError:
    return RpcError(MISSING_CAPABILITY, "The client lacks a capability", requiredCapabilities=required)


def text(words: object) -> Json:
    return {"type": "text", "text": str(words)}


def said(words: object, *blocks: Json) -> Json:
    return {"content": [text(words), *blocks]}


def form(message: str, /, **properties: Json) -> Json:
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sampling(prompt: str) -> Json:
    messages = [{"role": "user", "content": text(prompt)}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}}
