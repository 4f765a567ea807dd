"""The official clients use prompts and resources through the view of all servers, with an odd server in it.

The Rust client does the same in tests/it/gateway.
"""

import json
import sys
from typing import Any

from gateway.harness import HERE, LEGACY, MODERN, TOKEN, Gateway, stdio, text
from gateway.real import NPM, PYTHON, TOOL_COUNTS, TYPESCRIPT_1, TYPESCRIPT_2, node_script
from kit import Scene, Word, pip, until

ODD = json.loads((HERE / "odd_server.json").read_text())
ODD_TOOLS = [f"odd__{tool['name']}" for tool in ODD["tools/list"]["tools"]]
ODD_PROMPTS = [f"odd__{prompt['name']}" for prompt in ODD["prompts/list"]["prompts"]]
ODD_RESOURCES = [resource["uri"] for resource in ODD["resources/list"]["resources"]]
SOUND_PROMPTS = [f"sound__{name}-prompt" for name in ("simple", "args", "completable", "resource")]
SOUND_TEMPLATES = [f"demo://resource/dynamic/{kind}/{{resourceId}}" for kind in ("text", "blob")]
SOUND_RESOURCE_COUNT = 7
DOCUMENT = "demo://resource/static/document/features.md"
PLAN = {
    "calls": [{"name": "sound__echo", "arguments": {"message": "hi"}}, {"name": "odd__untyped", "arguments": {}}],
    "prompts": [{"name": "sound__args-prompt", "arguments": {"city": "Oslo"}}, {"name": "odd__nulls"}],
    "uris": [DOCUMENT, "demo://resource/dynamic/text/5", "odd://nameless", "odd://notes/5"],
    "completion": {
        "ref": {"type": "ref/prompt", "name": "sound__completable-prompt"},
        "argument": {"name": "department", "value": "S"},
    },
}


def check_lists(seen: dict[str, Any]) -> None:
    assert len(seen["tools"]) == TOOL_COUNTS["everything"] + len(ODD_TOOLS), seen["tools"]
    assert set(seen["tools"]) > set(ODD_TOOLS), seen["tools"]
    assert sorted(seen["prompts"]) == sorted(ODD_PROMPTS + SOUND_PROMPTS), seen["prompts"]
    assert len(seen["resources"]) == SOUND_RESOURCE_COUNT + len(ODD_RESOURCES), seen["resources"]
    assert set(seen["resources"]) > {DOCUMENT, *ODD_RESOURCES}, seen["resources"]
    assert sorted(seen["templates"]) == sorted(["odd://notes/{id}", *SOUND_TEMPLATES]), seen["templates"]


def check_results(seen: dict[str, Any]) -> None:
    assert [text(result) for result in seen["called"]] == ["Echo: hi", "an odd tool"], seen["called"]
    prompts = [result["messages"][0]["content"]["text"] for result in seen["got"]]
    assert prompts == ["What's weather in Oslo?", "an odd prompt"], prompts
    document, dynamic, *odd = (result["contents"][0]["text"] for result in seen["read"])
    assert "Features" in document and dynamic.startswith("Resource 5:"), seen["read"]
    assert odd == ["an odd resource"] * 2, odd
    assert seen["completed"] == ["Sales", "Support"], seen["completed"]


def check(scene: Scene, client: list[Word], version_by_mode: dict[str, str], **options: Any) -> None:
    scene.use_npm(*NPM)
    scene.configure(odd=stdio(sys.executable, HERE / "odd_server.py"), sound=stdio("mcp-server-everything", "stdio"))
    gateway = Gateway(scene)
    until("the tools are listed", lambda: len(gateway.tools()) == TOOL_COUNTS["everything"] + len(ODD_TOOLS))
    for mode, version in version_by_mode.items():
        plan = PLAN | options | {"url": gateway.url, "token": TOKEN, "mode": mode}
        seen = json.loads(scene.run(*client, json.dumps(plan)))
        assert (seen["version"], seen["errors"]) == (version, []), seen
        check_lists(seen)
        check_results(seen)


def step_typescript_1(scene: Scene) -> None:
    check(scene, ["node", node_script(scene, "browser.mjs", TYPESCRIPT_1)], {"legacy": LEGACY}, major=1)


def step_typescript_2(scene: Scene) -> None:
    client: list[Word] = ["node", node_script(scene, "browser.mjs", TYPESCRIPT_2)]
    check(scene, client, {"legacy": LEGACY, "auto": MODERN}, major=2)


def step_python(scene: Scene) -> None:
    check(scene, [pip(PYTHON) / "python", HERE / "browser.py"], {"legacy": LEGACY, "auto": MODERN})
