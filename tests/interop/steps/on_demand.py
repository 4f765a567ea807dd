"""`serve --on-demand` over the real servers: how small its list is, and how well its search finds tools."""

import json
import os
from typing import Any

from gateway.harness import HERE, Gateway, text
from gateway.real import TOOL_COUNTS, stdio_servers
from kit import CACHE, TIMEOUT_S, Scene, until

LABELLED = json.loads((HERE / "requests.json").read_text())
REQUESTS: list[dict[str, Any]] = LABELLED["requests"] + LABELLED["held_out"]


def list_bytes(gateway: Gateway) -> int:
    return len(json.dumps(gateway.tools(), separators=(",", ":"), ensure_ascii=False).encode())


def search(gateway: Gateway, query: str) -> dict[str, Any]:
    return dict(gateway.call("search_tools", query=query)["structuredContent"])


def start(scene: Scene, *options: str) -> Gateway:
    scene.configure(**stdio_servers(scene))
    gateway = Gateway(scene, "--on-demand", *options)
    servers = [{"name": name, "tools": tools} for name, tools in TOOL_COUNTS.items()]
    until("all are up", lambda: search(gateway, "")["servers"] == servers)
    return gateway


def score(gateway: Gateway) -> int:
    """For how many requests a right tool is in the top five."""
    first = top_five = 0
    for case in REQUESTS:
        is_right = [tool["name"] in case["tools"] for tool in search(gateway, case["request"])["tools"]]
        first, top_five = first + any(is_right[:1]), top_five + any(is_right[:5])
    print(f"     of {len(REQUESTS)} requests, {top_five} find their tool in the top five, and {first} first")
    return top_five


def step_list_is_small_and_words_find_the_tool(scene: Scene) -> None:
    gateway = start(scene)
    plain = Gateway(scene)
    until("all are up again", lambda: len(plain.tools()) == sum(TOOL_COUNTS.values()))
    small, full = list_bytes(gateway), list_bytes(plain)
    print(f"     the list has {small} bytes instead of {full}")
    assert small <= 0.05 * full

    assert {name for case in REQUESTS for name in case["tools"]} <= {tool["name"] for tool in plain.tools()}
    assert score(gateway) >= 42
    assert "42" in text(gateway.call("call_tool", name="everything__get-sum", arguments={"a": 40, "b": 2}))


def step_the_default_model_finds_the_tool(scene: Scene) -> None:
    """The model is downloaded from Hugging Face once, and kept with the other installs."""
    is_for_downloads = ("HF_", "SSL_CERT_", "HTTPS_PROXY", "NO_PROXY")
    scene.env |= {name: value for name, value in os.environ.items() if name.upper().startswith(is_for_downloads)}
    models = CACHE / "search-models"
    models.mkdir(parents=True, exist_ok=True)
    (scene.dir / ".cache/cordis-mcp/search").mkdir(parents=True)
    (scene.dir / ".cache/cordis-mcp/search/models").symlink_to(models.resolve())

    gateway = start(scene, "--search-model")
    until("it ranks by meaning", lambda: search(gateway, "")["ranking"] == "meaning", TIMEOUT_S)
    assert score(gateway) >= 54
    query = "What changed in my repo"
    found = [tool["name"] for tool in search(gateway, query)["tools"]]
    assert any(name.startswith("git__git_diff") for name in found), found
    in_shell = json.loads(scene.cordis("tools", "--attach", "--json", "--search", query, "--search-model"))
    assert [tool["name"].removeprefix("mcp__") for tool in in_shell] == found
