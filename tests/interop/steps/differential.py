"""server-everything says the same to the official TypeScript client through `serve NAME` as it does direct."""

import difflib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gateway.harness import HERE, on_loopback_only, stdio
from gateway.real import NPM, TYPESCRIPT_1, node_script
from kit import Scene, Word, node, product

Json = dict[str, Any]

# The ids of tasks and of URL elicitations, which are random.
RANDOM_ID = re.compile(r"\b([0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
# These belong to no request. They must keep their order among themselves, but may pass other messages.
OUTSIDE_REQUESTS = (
    "notifications/resources/list_changed",
    "notifications/resources/updated",
    "notifications/tasks/status",
)


def install(scene: Scene) -> None:
    scene.use_npm(TYPESCRIPT_1)
    scene.use_npm(*NPM)


def in_comparable_order(section: Json) -> list[Json]:
    """The section's messages, without what depends on when the gateway gets to them."""

    def has_method(entry: Json, methods: tuple[str, ...]) -> bool:
        return entry.get("received", {}).get("method") in methods

    entries: list[Json] = section["messages"]
    if section["title"] == "handshake":
        # The server adds tools after its handshake. The gateway waits for them, and so has no change to announce.
        entries = [entry for entry in entries if not has_method(entry, ("notifications/tools/list_changed",))]
    return sorted(entries, key=lambda entry: has_method(entry, OUTSIDE_REQUESTS))


def normalised(sections: list[Json]) -> list[str]:
    """One line for each message. Ids are numbered in the order of their appearance, and timestamps are left out."""
    numbers: dict[object, str] = {}

    def number(original: object) -> str:
        return numbers.setdefault(original, f"id-{len(numbers)}")

    lines = []
    for section in sections:
        for entry in in_comparable_order(section):
            ((direction, message),) = entry.items()
            # The client's own request ids need no change.
            if "id" in message and (direction == "received") == ("method" in message):
                message = message | {"id": number(message["id"])}
            line = RANDOM_ID.sub(lambda found: number(found[0]), json.dumps(message, sort_keys=True))
            lines.append(f"{section['title']}: {direction} {TIMESTAMP.sub('TIME', line)}")
    return lines


def check_coverage(sections: list[Json]) -> None:
    """The client has called every tool, and has heard every kind of message that the server sends."""
    entries = [entry for section in sections for entry in section["messages"]]
    sent = [entry["sent"] for entry in entries if "sent" in entry]
    received = [entry["received"] for entry in entries if "received" in entry]
    listed = {tool["name"] for message in received for tool in message.get("result", {}).get("tools", [])}
    called = {message["params"]["name"] for message in sent if message.get("method") == "tools/call"}
    assert (len(listed), listed) == (19, called), listed ^ called
    assert {message["method"] for message in received if "method" in message} >= {
        "elicitation/create",
        "notifications/message",
        "notifications/progress",
        "notifications/resources/list_changed",
        "notifications/resources/updated",
        "notifications/tasks/status",
        "roots/list",
        "sampling/createMessage",
        "tasks/get",
        "tasks/result",
    }


@on_loopback_only(install)
def step_everything(scene: Scene) -> None:
    client = node_script(scene, "transcript.mjs", TYPESCRIPT_1)
    program = scene.use_npm(*NPM) / "node_modules" / ".bin" / "mcp-server-everything"
    # One tool prints the server's environment, so both runs get the same one.
    server: list[Word] = ["env", "-i", f"HOME={scene.dir}", node() / "node"]
    server += ["--import", HERE / "predictable.mjs", program, "stdio"]
    scene.configure(everything=stdio(*server, roots=True))
    commands: list[list[Word]] = [server, [product(), "-c", "cordis.yml", "serve", "everything"]]
    with ThreadPoolExecutor() as pool:
        direct, served = pool.map(lambda command: json.loads(scene.run("node", client, *command)), commands)
    check_coverage(direct)
    expected = normalised(direct)
    differences = list(difflib.unified_diff(expected, normalised(served), "direct", "served", n=1, lineterm=""))
    assert not differences, "\n".join(line[:600] for line in differences)
    print(f"     {len(expected)} messages are the same")
