"""A model on loopback for coding agents. It calls one tool once, and then ends the turn.

It speaks the three streaming formats that Claude Code, Codex and Gemini CLI need. opencode can use the first.
"""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def tools_in(request: Json) -> list[Json]:
    """The definitions in a request. Those that Codex groups by server get the group's name as `namespace`."""
    found: list[Json] = []
    for tool in request.get("tools") or []:
        if tool.get("type") == "namespace":
            found += [member | {"namespace": tool["name"]} for member in tool["tools"]]
        else:
            found += tool.get("functionDeclarations", [tool])
    return [tool for tool in found if "name" in tool]


def messages_events(tool: Json | None) -> list[Json]:
    block = {"type": "tool_use", "id": "toolu_1", "name": tool["name"], "input": {}} if tool else None
    piece = {"type": "input_json_delta", "partial_json": "{}"} if tool else {"type": "text_delta", "text": "Done."}
    tokens = {"input_tokens": 9, "output_tokens": 9}
    opening: Json = {"id": "msg_call" if tool else "msg_end", "role": "assistant", "content": [], "usage": tokens}
    return [
        {"type": "message_start", "message": {"type": "message", "model": "scripted", **opening}},
        {"type": "content_block_start", "index": 0, "content_block": block or {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": piece},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}, "usage": tokens},
        {"type": "message_stop"},
    ]


def responses_events(tool: Json | None) -> list[Json]:
    output: Json
    if tool:
        output = {"type": "function_call", "call_id": "call_1", "arguments": "{}"}
        output |= {key: tool[key] for key in ("name", "namespace") if key in tool}
    else:
        output = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    return [
        {"type": "response.output_item.done", "item": output},
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]


def gemini_events(tool: Json | None) -> list[Json]:
    parts = [{"functionCall": {"name": tool["name"], "args": {}}} if tool else {"text": "Done."}]
    return [{"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": parts}}]}]


@contextlib.contextmanager
def calling(suffix: str) -> Iterator[tuple[str, list[Json]]]:
    """Calls the tool whose name ends in `suffix`. Yields the origin, and the requests that have offered tools."""
    requests: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            route = self.path.partition("?")[0].replace(":", "/").rpartition("/")[2]
            formats = {"messages": messages_events, "responses": responses_events}
            events_for = gemini_events if route == "streamGenerateContent" else formats.get(route)
            if events_for is None:
                return self.send_error(404)
            tools = tools_in(request)
            wanted = None if requests else next((tool for tool in tools if tool["name"].endswith(suffix)), None)
            if tools:
                requests.append(request)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events_for(wanted):
                label = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{label}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
