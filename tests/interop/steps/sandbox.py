"""Runs real servers in the sandbox."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from gateway.real import NPM, PIP, TOOL_COUNTS, stdio_servers
from kit import TIMEOUT_S, Scene, Word, conda, pip, product

UV = "uv==0.14.0"
NOBODY = 65534
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")


class User:
    """Somebody who is not root, with cordis-mcp, Node and uv installed in their home folder."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.identity: dict[str, Any] = (
            {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        # These are copies, because another user may not be able to reach the originals.
        programs, node = scene.dir / ".local" / "bin", scene.dir / ".nvm" / "versions" / "node"
        programs.mkdir(parents=True)
        for program in (product(), pip(UV) / "uv", pip(UV) / "uvx"):
            shutil.copy(program, programs)
        shutil.copytree(conda("nodejs=24").parent, node, symlinks=True, ignore=shutil.ignore_patterns("include"))
        scene.env["PATH"] = f"{programs}:{node / 'bin'}:/usr/local/bin:/usr/bin:/bin"
        # The copy of Node would look for this file in the place where conda has installed the original.
        scene.env["OPENSSL_CONF"] = "/dev/null"
        scene.env |= {name: os.environ[name] for name in CERTIFICATE_VARIABLES if name in os.environ}
        if self.identity:
            subprocess.check_call(["chown", "-R", f"{NOBODY}:{NOBODY}", scene.dir])

    def run(self, *command: Word, status: int = 0) -> str:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.scene.start(*command, **pipes, **self.identity)
        output, _ = process.communicate(timeout=TIMEOUT_S)
        assert process.returncode == status, f"{command} ended with {process.returncode}:\n{output[-3000:]}"
        return output

    def write(self, name: str, text: str) -> Path:
        self.run("sh", "-c", 'mkdir -p "$(dirname "$1")" && printf %s "$2" >"$1"', "sh", name, text)
        return self.scene.dir / name

    def add(self, name: str, *words: Word) -> None:
        self.run("cordis-mcp", "add", "--sandbox", name, *words)

    def call(self, tool: str, /, status: int = 0, **arguments: Any) -> str:
        return self.run("cordis-mcp", "call", tool, json.dumps(arguments, default=str), status=status)


def pinned(name: str) -> str:
    return next(package for package in (*NPM, *PIP) if name in package)


def step_a_user_adds_npx_and_uvx_servers(scene: Scene) -> None:
    user, home = User(scene), scene.dir
    note, diary = user.write("notes/one.txt", "a note"), user.write("diary.txt", "dear diary")
    # Settings that the programs look for, and that the sandbox keeps from them.
    user.write(".gitconfig", "[user]\nname = Me\nemail = me@example.com\n")
    for name, text in {
        ".npmrc": "fund=false",
        ".config/uv/uv.toml": "",
        "package.json": "{}",
        "node_modules/a/b": "",
    }.items():
        user.write(name, text)

    # To make a file, the server lists each folder from the nearest of its arguments, so `notes` is one too.
    user.add("files", "--write", "notes", "--", "npx", "-y", pinned("server-filesystem"), home, "notes")
    assert "a note" in user.call("files__read_text_file", path=note)
    user.call("files__write_file", path=note.with_name("two.txt"), content="another")
    assert note.with_name("two.txt").read_text() == "another"
    assert "EACCES" in user.call("files__read_text_file", path=diary, status=1)
    assert "EACCES" in user.call("files__write_file", path=home / "new.txt", content="", status=1)

    graph = home / "memory" / "graph.jsonl"
    user.run("mkdir", graph.parent)
    user.add(
        "memory", "--write", graph.parent, "--env", f"MEMORY_FILE_PATH={graph}", "--", "npx", "-y", pinned("memory")
    )
    user.call("memory__create_entities", entities=[{"name": "Ada", "entityType": "person", "observations": []}])
    assert "Ada" in user.call("memory__read_graph") and "Ada" in graph.read_text()

    user.run("git", "init", repository := home / "repository")
    user.write("repository/file", "text")
    user.add("git", "--write", repository, "--", "uvx", pinned("server-git"))
    user.call("git__git_add", repo_path=repository, files=["file"])
    user.call("git__git_commit", repo_path=repository, message="From the sandbox")
    assert "From the sandbox" in user.run("git", "-C", repository, "log")
    assert "nothing to commit" in user.call("git__git_status", repo_path=repository)
    assert not any((home / cache).exists() for cache in (".npm", ".cache/uv", ".local/share/uv"))

    # Our own folders stay hidden even where the row allows all around them.
    config = home / ".config" / "cordis-mcp" / "cordis.yml"
    config.write_text(config.read_text().replace(str(note.parent), str(home), 1))
    assert "dear diary" in user.call("files__read_text_file", path=diary)
    assert "serverName" not in user.call("files__read_text_file", path=config, status=1)


def step_installed_servers_need_no_rules(scene: Scene) -> None:
    """Their programs are links into node_modules, and scripts of a virtual environment."""
    scene.configure(**{name: row | {"sandbox": {}} for name, row in stdio_servers(scene).items()})
    listed = [tool["name"] for tool in json.loads(scene.cordis("tools", "--json"))]
    for name in TOOL_COUNTS:
        assert any(tool.startswith(f"mcp__{name}__") for tool in listed), scene.cordis("status", status=1)
