"""The real servers and clients, at their pinned versions."""

import shutil
from pathlib import Path
from typing import Any

from gateway.harness import HERE, stdio
from kit import Scene, pip

NPM = (
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server@2.6.0",
    "@modelcontextprotocol/server-memory@2026.7.4",
)
PIP = ("mcp-server-time==2026.10.19", "mcp-server-git==2026.10.19")
TYPESCRIPT_1 = "@modelcontextprotocol/sdk@1.32.3"
TYPESCRIPT_2 = "@modelcontextprotocol/client@2.6.0"
PYTHON = "mcp==2.4.1"
# Behind a gateway. server-everything has 13 tools, and one more each for forms, URL elicitation and sampling.
TOOL_COUNTS = {"everything": 16, "files": 14, "git": 12, "memory": 9, "time": 2}


def node_script(scene: Scene, name: str, *packages: str) -> Path:
    """A copy of one of our scripts, in a place from which it can import these packages."""
    folder = scene.dir / Path(name).stem
    folder.mkdir()
    (folder / "node_modules").symlink_to(scene.use_npm(*packages) / "node_modules")
    return Path(shutil.copy(HERE / name, folder))


def stdio_servers(scene: Scene) -> dict[str, dict[str, Any]]:
    """Their rows by server name. They work on the scene's folder."""
    scene.use_npm(*NPM)
    python = pip(*PIP)
    return {
        "everything": stdio("mcp-server-everything", "stdio"),
        "files": stdio("mcp-server-filesystem", scene.dir),
        "git": stdio(python / "mcp-server-git"),
        "memory": stdio("mcp-server-memory", env={"MEMORY_FILE_PATH": scene.dir / "memory.jsonl"}),
        "time": stdio(python / "mcp-server-time", "--local-timezone", "UTC"),
    }
