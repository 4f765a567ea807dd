"""Real memory servers through the shipped overlays: what one process or session stores, another finds."""

import json
import os
import re
import secrets
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import kit
from kit import Scene, Word
from scripted_model import Call, Json, endpoint, stream

REFERENCE_PACKAGE = "@modelcontextprotocol/server-memory@2026.7.4"
# Not the overlay's 1.3.0, which could not be installed where this was written.
MEMORIX_PACKAGE = "memorix@1.0.7"
SUBJECT = "validation drink"
UNKNOWN = "I do not know."


class Memory(NamedTuple):
    overlay: Path
    store: Callable[[str], Call]
    search: Call


REFERENCE = Memory(
    kit.OVERLAYS / "mcp-reference-memory.cordis.yml",
    lambda fact: Call(
        "mcp__reference_memory__create_entities",
        {"entities": [{"name": "user", "entityType": "person", "observations": [fact]}]},
    ),
    Call("mcp__reference_memory__search_nodes", {"query": SUBJECT}),
)
MEMORIX = Memory(
    kit.OVERLAYS / "memorix.cordis.yml",
    lambda fact: Call(
        "mcp__memorix__memorix_store", {"entityName": "user", "type": "decision", "title": fact, "narrative": fact}
    ),
    Call("mcp__memorix__memorix_search", {"query": SUBJECT}),
)


def unique_value() -> str:
    return f"lapsang-{secrets.token_hex(6)}"


def decide(memory: Memory, request: Json) -> str | Call:
    """Plays the model. It has no state, so it can name the drink only if the request holds it."""
    last, offered = request["messages"][-1], [tool["function"]["name"] for tool in request.get("tools", [])]
    drinks = re.findall(r"lapsang-[0-9a-f]+", json.dumps(request["messages"]))
    if last["role"] == "tool":
        return f"It is {drinks[0]}." if drinks else UNKNOWN
    if last["content"].startswith("Use"):
        return f"Bring {drinks[0]} to the meeting." if drinks else UNKNOWN
    call = memory.store(f"{SUBJECT} is {drinks[0]}") if last["content"].startswith("Remember") else memory.search
    return call if call.name in offered else UNKNOWN


def recalls(scene: Scene, memory: Memory, *options: Word) -> bool:
    """The three steps of examples/mcp-memory/README.md, in one host."""
    value = unique_value()
    lines = [
        f"Remember that my {SUBJECT} is {value}.",
        "/new",
        f"What is my {SUBJECT}? Check your memory.",
        "Use that to say what I should bring to the meeting.",
    ]

    def respond(request: Json) -> Iterator[bytes]:
        return stream(decide(memory, request), f"call_{len(request['messages'])}")

    with endpoint(respond) as (url, requests):
        chat = ["chat", "--base-url", url, "--model", "scripted", "--allow", "mcp__*"]
        answers = scene.cordis(*options, *chat, stdin="\n".join(lines)).splitlines()
    session_b = [request["messages"] for request in requests if request["messages"][1]["content"] == lines[2]]
    assert [message["role"] for message in session_b[0]] == ["system", "user"], session_b[0]
    assert session_b == [request["messages"] for request in requests[-len(session_b) :]]
    assert lines[0] not in json.dumps(session_b)
    assert value not in json.dumps([request for request in requests if request["messages"] == session_b[0]])
    if answers[1:] != [f"It is {value}.", f"Bring {value} to the meeting."]:
        assert answers[1:] == [UNKNOWN, UNKNOWN], answers
        return False
    call, result = session_b[1][2]["tool_calls"][0], session_b[1][3]
    assert (call["function"]["name"], result["tool_call_id"]) == (memory.search.name, call["id"]), session_b[1]
    assert value in result["content"], result
    return True


def check_three_steps(scene: Scene, memory: Memory) -> None:
    assert not recalls(scene, memory), "the check passes without the overlay"
    assert recalls(scene, memory, "--patch", memory.overlay)


def check_two_processes(scene: Scene, *cordis: Word, overlay: Path = REFERENCE.overlay) -> str:
    """Stores a value with one `call` and finds it with another. Returns the value."""
    value = unique_value()

    def call(name: str, arguments: Json) -> str:
        return scene.run(*cordis, "--patch", overlay, "call", name, json.dumps(arguments))

    assert value not in call(*REFERENCE.search)
    call(*REFERENCE.store(f"{SUBJECT} is {value}"))
    # The server is shared, and the value is to be found by another process.
    assert scene.run(*cordis, "stop") == "stopped reference_memory\n"
    assert value in call(*REFERENCE.search)
    scene.run(*cordis, "stop")
    return value


def step_reference_calls(scene: Scene) -> None:
    scene.use_npm(REFERENCE_PACKAGE)
    value = check_two_processes(scene, kit.product())
    assert value in (scene.dir / ".dsh-mcp-reference-memory.jsonl").read_text()


def step_reference_chat(scene: Scene) -> None:
    scene.use_npm(REFERENCE_PACKAGE)
    check_three_steps(scene, REFERENCE)


def step_reference_two_gateways(scene: Scene) -> None:
    """Two agents write at once to a server that loses overlapping writes."""
    scene.use_npm(REFERENCE_PACKAGE)
    names = {agent: [f"{agent}-{number}" for number in range(100)] for agent in ["first", "second"]}
    gateways: dict[str, subprocess.Popen[str]] = {}

    def send(agent: str, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=gateways[agent].stdin, flush=True)

    def next_result(agent: str) -> Json:
        messages = map(json.loads, gateways[agent].stdout or [])
        result: Json = next(message for message in messages if "id" in message)["result"]
        return result

    for agent in names:
        # As with real agents, the folder and the inherited variables differ.
        folder = scene.dir / agent
        folder.mkdir()
        env = scene.env | {"XDG_RUNTIME_DIR": str(folder), "TMPDIR": str(folder)}
        serve: list[Word] = [kit.product(), "--patch", REFERENCE.overlay, "serve"]
        gateways[agent] = scene.start(*serve, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": agent, "version": "1"}}
        send(agent, {"id": "hello", "method": "initialize", "params": hello})
        next_result(agent)
        send(agent, {"method": "notifications/initialized"})
        send(agent, {"id": "list", "method": "tools/list"})
        assert next_result(agent)["tools"]
    for number in range(100):
        for agent in names:
            entity = {"name": names[agent][number], "entityType": "note", "observations": []}
            params = {"name": "reference_memory__create_entities", "arguments": {"entities": [entity]}}
            send(agent, {"id": number, "method": "tools/call", "params": params})
    results = [next_result(agent) for agent in names for _ in names[agent]]
    assert not [result for result in results if result.get("isError")], results
    lines = (scene.dir / ".dsh-mcp-reference-memory.jsonl").read_text().splitlines()
    stored = sorted(json.loads(line)["name"] for line in lines)
    assert stored == sorted(names["first"] + names["second"]), f"{len(stored)} of 200 are stored"


# Runs a command as nobody, with a read-only home and a temporary folder that executes nothing. The programs are
# mounted in the working folder, since nobody may not be able to reach the cache.
CONFINED = """
set -e
mount --rbind "$1" node
mount --bind "$2" packages
mount --bind installed installed
mount -t tmpfs -o ro home home
mount --rbind "$3" "$3"
mount -o remount,bind,noexec "$3"
export HOME="$PWD/home" TMPDIR="$3" MEMORY_FILE_PATH="$PWD/data/memory.jsonl"
unset XDG_RUNTIME_DIR
shift 3
cd "$PWD"
exec setpriv --reuid=65534 --regid=65534 --clear-groups env PATH="$PWD/packages/node_modules/.bin:$PWD/node/bin" "$@"
"""


def step_installed_binary(scene: Scene) -> None:
    """Installs the checkout's last commit, and runs it where no checkout or build folder is near."""
    install = ["cargo", "install", "--quiet", "--locked", "--debug", "--git", kit.ROOT.as_uri(), "cordis-mcp"]
    subprocess.check_call([*install, "--root", scene.dir / "installed", "--target-dir", kit.CACHE / "install-target"])
    cordis, overlay = scene.dir / "installed" / "bin" / "cordis-mcp", scene.dir / REFERENCE.overlay.name
    overlay.write_text(REFERENCE.overlay.read_text())
    packages = scene.use_npm(REFERENCE_PACKAGE)
    check_two_processes(scene, cordis, overlay=overlay)
    if os.geteuid() != 0:
        print("     not root, so not tried as another user with a read-only home and a noexec temporary folder")
        return
    for name in ["node", "packages", "home", "data"]:
        (scene.dir / name).mkdir()
    scene.dir.chmod(0o755)
    os.chown(scene.dir / "data", 65534, 65534)
    mounts: list[Word] = [kit.node().parent, packages, tempfile.gettempdir()]
    confined: list[Word] = ["unshare", "-m", "sh", "-c", CONFINED, "sh", *mounts]
    (scene.dir / "executable").touch(0o755)
    scene.run(*confined, "/bin/sh", "-c", '[ -r executable ] && [ ! -x executable ] && [ ! -w "$HOME" ]')
    value = check_two_processes(scene, *confined, cordis, overlay=overlay)
    store = scene.dir / "data" / "memory.jsonl"
    assert value in store.read_text() and store.stat().st_uid == 65534


def install_memorix() -> list[Path]:
    """The folders for the PATH. This version's SQLite module is compiled here, and does not build for Node 24."""
    node = kit.conda("nodejs=20")
    build = {"npm_config_build_from_source": "true", "npm_config_nodedir": str(node.parent)}
    env = os.environ | build | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}", "CFLAGS": "-O0", "CXXFLAGS": "-O0"}

    def install(folder: Path) -> None:
        for command in [["install", "--ignore-scripts", MEMORIX_PACKAGE], ["rebuild", "better-sqlite3"]]:
            subprocess.check_call(["npm", *command, "--silent", "--no-audit", "--no-fund", "--prefix", folder], env=env)

    return [kit.installed("memorix", (MEMORIX_PACKAGE, node.parent.name), install) / "node_modules" / ".bin", node]


@kit.large
def step_memorix_chat(scene: Scene) -> None:
    scene.add_to_path(*install_memorix())
    # Its project is the Git repository that it runs in, which must not be the home folder.
    (scene.dir / "home").mkdir()
    scene.env["HOME"] = str(scene.dir / "home")
    scene.run("git", "init", "--quiet")
    check_three_steps(scene, MEMORIX)
