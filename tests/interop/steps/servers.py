"""Lists and calls real servers, on every transport and in both eras."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gateway.harness import LEGACY, MODERN, Gateway, on_loopback_only, stdio, text
from gateway.real import NPM, TOOL_COUNTS, node_script, stdio_servers
from kit import Scene, free_port, is_listening, until

# The shell takes forms, but neither URL elicitation nor sampling, so the server leaves out the tools for those.
EVERYTHING_TOOLS_IN_THE_SHELL = TOOL_COUNTS["everything"] - 2


def install(scene: Scene) -> None:
    scene.use_npm(*NPM)


def mount(scene: Scene, row: dict[str, Any], tools: int, protocol: str) -> None:
    """Makes the row the only one, under the name `s`, and checks what it lists and speaks."""
    scene.configure(s=row)
    listed = json.loads(scene.cordis("tools", "--json"))
    assert len(listed) == tools, [tool["name"] for tool in listed]
    assert protocol in (status := scene.cordis("status")), status


def call(scene: Scene, tool: str, /, status: int = 0, **arguments: Any) -> str:
    return scene.cordis("call", f"mcp__s__{tool}", json.dumps(arguments, default=str), status=status)


def start_everything(scene: Scene, transport: str, port: int) -> subprocess.Popen[str]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = scene.start("mcp-server-everything", transport, env=scene.env | {"PORT": str(port)}, **quiet)
    until("the server listens", lambda: is_listening(port))
    return server


def check_everything(scene: Scene, row: dict[str, Any]) -> None:
    mount(scene, row, EVERYTHING_TOOLS_IN_THE_SHELL, LEGACY)
    assert "héllo ☃" in call(scene, "echo", message="héllo ☃")
    assert "42" in call(scene, "get-sum", a=40, b=2)
    assert "temperature" in call(scene, "get-structured-content", location="Chicago")
    assert "completed" in call(scene, "trigger-long-running-operation", duration=0.2, steps=2)
    assert "cancelled" in call(scene, "trigger-elicitation-request")
    scene.cordis("call", "mcp__s__get-tiny-image", "--save-images", "images")
    (image,) = (scene.dir / "images").iterdir()
    assert image.read_bytes().startswith(b"\x89PNG")


def step_everything_on_stdio(scene: Scene) -> None:
    check_everything(scene, stdio_servers(scene)["everything"])


@on_loopback_only(install)
def step_everything_on_streamable_http(scene: Scene) -> None:
    start_everything(scene, "streamableHttp", port := free_port())
    check_everything(scene, {"transport": "streamable-http", "url": f"http://127.0.0.1:{port}/mcp"})


@on_loopback_only(install)
def step_everything_on_sse(scene: Scene) -> None:
    start_everything(scene, "sse", port := free_port())
    check_everything(scene, {"transport": "sse", "url": f"http://127.0.0.1:{port}/sse"})


@on_loopback_only(install)
def step_everything_restarts_in_mid_use(scene: Scene) -> None:
    server = start_everything(scene, "streamableHttp", port := free_port())
    scene.configure(s={"transport": "streamable-http", "url": f"http://127.0.0.1:{port}/mcp"})
    gateway = Gateway(scene)
    with ThreadPoolExecutor(10) as pool:
        cut_off = pool.submit(gateway.call, "s__trigger-long-running-operation", duration=50, steps=1)
        assert "before" in text(gateway.call("s__echo", message="before"))
        server.kill()
        assert cut_off.result(timeout=30)["isError"]
        assert gateway.call("s__echo", message="while it is down")["isError"]
        assert len(gateway.tools()) == TOOL_COUNTS["everything"]
        server.wait()
        start_everything(scene, "streamableHttp", port)
        # The new process does not know the session, and says so with 400.
        echoes = pool.map(lambda index: text(gateway.call("s__echo", message=str(index))), range(10))
        assert list(echoes) == [f"Echo: {index}" for index in range(10)]


def step_filesystem(scene: Scene) -> None:
    (allowed := scene.dir / "allowed").mkdir()
    install(scene)
    mount(scene, stdio("mcp-server-filesystem", allowed), TOOL_COUNTS["files"], LEGACY)
    call(scene, "write_file", path=allowed / "note.txt", content="grüße")
    assert (allowed / "note.txt").read_text() == call(scene, "read_text_file", path=allowed / "note.txt").strip()
    call(scene, "read_text_file", path=scene.dir / "cordis.yml", status=1)


def step_time_in_both_eras(scene: Scene) -> None:
    for protocol, version in ("auto", "ready"), ("legacy", LEGACY), ("modern", MODERN):
        mount(scene, stdio_servers(scene)["time"] | {"protocol": protocol}, TOOL_COUNTS["time"], version)
        converted = call(scene, "convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
        assert "T21:00:00+09:00" in converted, converted


def step_git_in_both_eras(scene: Scene) -> None:
    scene.run("git", "init", repository := scene.dir / "repository")
    for protocol, version in ("auto", "ready"), ("legacy", LEGACY), ("modern", MODERN):
        mount(scene, stdio_servers(scene)["git"] | {"protocol": protocol}, TOOL_COUNTS["git"], version)
        (repository / protocol).touch()
        call(scene, "git_add", repo_path=repository, files=[protocol])
        assert f"A  {protocol}" in scene.run("git", "-C", repository, "status", "--porcelain")


def step_modern_only(scene: Scene) -> None:
    row = stdio("node", node_script(scene, "modern_server.mjs", *NPM))
    mount(scene, row, 1, MODERN)
    assert call(scene, "shout", text="quiet") == "QUIET\n"
    scene.configure(s=row | {"protocol": "legacy"})
    scene.cordis("status", status=1)
