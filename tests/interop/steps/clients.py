"""The official TypeScript and Python clients, through `serve`. The Rust one is in tests/it/gateway."""

import json
from typing import Any

from gateway.harness import HERE, LEGACY, MODERN, TOKEN, Gateway, stdio, text
from gateway.real import NPM, PYTHON, TYPESCRIPT_2, node_script
from kit import OVERLAYS, Scene, Word, fixture, pip, product

VERSION_BY_MODE = {"legacy": LEGACY, "auto": MODERN}


def call(name: str, /, **arguments: Any) -> dict[str, Any]:
    return {"name": name, "arguments": arguments}


def run_client(scene: Scene, client: list[Word], mode: str, **plan: Any) -> dict[str, Any]:
    seen: dict[str, Any] = json.loads(scene.run(*client, json.dumps({"mode": mode, **plan}, default=str)))
    assert (seen["version"], seen["errors"]) == (VERSION_BY_MODE[mode], []), seen
    return seen


def check_over_http(scene: Scene, client: list[Word]) -> None:
    scene.configure(demo=stdio(fixture()), odd=stdio(fixture(), "scripted", includeTools=["ask", "refuse"]))
    rounds = [[call("demo__add", a=2, b=3), call("demo__count", to=3)], [call("odd__refuse")], [call("odd__ask")]]
    for options, action in ([], "accept"), (["--stateless"], "cancel"):
        gateway = Gateway(scene, *options)
        for mode in VERSION_BY_MODE:
            seen = run_client(scene, client, mode, url=gateway.url, token=TOKEN, rounds=rounds)
            assert seen["tools"] == ["demo__add", "demo__count", "demo__echo", "odd__ask", "odd__refuse"], seen
            added, counted, refused, asked = seen["results"]
            assert added["structuredContent"] == {"sum": 5}, added
            # The TypeScript client adds a step of its own for each round of a form.
            assert (text(counted), seen["progress"][:3]) == ("counted to 3", [1, 2, 3]), seen
            assert refused["isError"], refused
            assert json.loads(text(asked))["action"] == action, asked


def step_typescript_over_http(scene: Scene) -> None:
    check_over_http(scene, ["node", node_script(scene, "client.mjs", TYPESCRIPT_2)])


def step_python_over_http(scene: Scene) -> None:
    check_over_http(scene, [pip(PYTHON) / "python", HERE / "client.py"])


def step_concurrent_writes_to_the_reference_memory_survive(scene: Scene) -> None:
    scene.use_npm(*NPM)
    client: list[Word] = ["node", node_script(scene, "client.mjs", TYPESCRIPT_2)]
    command = [product(), "serve", "--patch", OVERLAYS / "mcp-reference-memory.cordis.yml"]
    written: list[str] = []
    for mode in VERSION_BY_MODE:
        entities = [{"name": f"{mode}-{index}", "entityType": "note", "observations": []} for index in range(10)]
        writes = [call("reference_memory__create_entities", entities=[entity]) for entity in entities]
        seen = run_client(scene, client, mode, command=command, rounds=[writes, [call("reference_memory__read_graph")]])
        written += [str(entity["name"]) for entity in entities]
        kept = [entity["name"] for entity in seen["results"][-1]["structuredContent"]["entities"]]
        assert (len(seen["tools"]), sorted(kept)) == (9, sorted(written)), seen
