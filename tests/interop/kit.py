"""What the steps share: pinned installs, builds of the product, and a scratch home."""

import functools
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("INTEROP_CACHE", ROOT / "target" / "interop"))
OVERLAYS = ROOT / "examples" / "mcp-memory"
TIMEOUT_S = 300

F = TypeVar("F")
T = TypeVar("T")
Word = str | Path


def large(step: F) -> F:
    """Marks a step that runs only with --large."""
    vars(step)["is_large"] = True
    return step


def installed(name: str, recipe: object, install: Callable[[Path], object]) -> Path:
    """A cache folder that `install` has filled. A change of `recipe` gives a new one."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if not (folder / ".done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        install(folder)
        (folder / ".done").touch()
    return folder


def conda(*packages: str) -> Path:
    """The `bin` folder of these conda-forge packages."""
    command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", *packages, "--prefix"]
    return installed("conda", packages, lambda folder: subprocess.check_call([*command, folder])) / "bin"


@functools.cache
def node() -> Path:
    """A folder with Node 24 or later: the machine's if it has one."""
    own = shutil.which("node")
    if own and int(subprocess.check_output([own, "--print", "parseInt(process.versions.node)"])) >= 24:
        return Path(own).parent
    return conda("nodejs=24")


def npm(*packages: str) -> Path:
    """A folder whose `node_modules` has these packages."""
    env = os.environ | {"PATH": f"{node()}{os.pathsep}{os.environ['PATH']}"}
    command = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", *packages, "--prefix"]
    return installed("npm", packages, lambda folder: subprocess.check_call([*command, folder], env=env))


def pip(*packages: str) -> Path:
    """The `bin` folder of a virtual environment with these packages."""

    def install(folder: Path) -> None:
        subprocess.check_call([sys.executable, "-m", "venv", folder])
        subprocess.check_call([folder / "bin" / "pip", "install", "--quiet", *packages])

    return installed("pip", packages, install) / "bin"


@functools.cache
def built(*selection: str) -> Path:
    """The executable that `cargo build` makes of this selection."""
    command = ["cargo", "build", "--locked", "--quiet", "--message-format=json-render-diagnostics", *selection]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return Path([message["executable"] for message in messages if message.get("executable")][-1])


def product() -> Path:
    return built("--bin", "cordis-mcp")


def fixture() -> Path:
    return built("--package", "fixture-server")


def until(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)
    return found


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Scene:
    """One step's folder, which is also its home, and the processes that it has started."""

    def __enter__(self) -> Self:
        self.dir = Path(tempfile.mkdtemp(prefix="interop-")).resolve()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.dir), "XDG_RUNTIME_DIR": str(self.dir)}
        self.processes: list[subprocess.Popen[str]] = []
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        # Shared servers outlive their clients. This reaches only those of the step's own home.
        subprocess.run([product(), "stop"], cwd=self.dir, env=self.env, capture_output=True, timeout=TIMEOUT_S)
        shutil.rmtree(self.dir, ignore_errors=True)

    def add_to_path(self, *folders: Path) -> None:
        self.env["PATH"] = os.pathsep.join([*map(str, folders), self.env["PATH"]])

    def use_npm(self, *packages: str) -> Path:
        """Installs the packages, and puts Node and their commands on the PATH."""
        folder = npm(*packages)
        self.add_to_path(folder / "node_modules" / ".bin", node())
        return folder

    def configure(self, **servers: dict[str, Any]) -> Path:
        """Writes cordis.yml with one row for each server name."""
        rows = [{"name": "mcp-client", "config": {"serverName": name, **config}} for name, config in servers.items()]
        (self.dir / "cordis.yml").write_text(json.dumps(rows, indent=1, default=str))
        return self.dir / "cordis.yml"

    def start(self, *command: Word, **options: Any) -> subprocess.Popen[str]:
        """Starts a process that is killed when the step ends."""
        process = subprocess.Popen(command, **{"cwd": self.dir, "env": self.env, "text": True, **options})
        self.processes.append(process)
        return process

    def run(self, *command: Word, stdin: str = "", status: int = 0) -> str:
        """The standard output of a command that must end with this status."""
        process = self.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, err = process.communicate(stdin, timeout=TIMEOUT_S)
        assert process.returncode == status, f"{command} ended with {process.returncode}:\n{out[-3000:]}\n{err[-3000:]}"
        return out

    def cordis(self, *args: Word, stdin: str = "", status: int = 0) -> str:
        return self.run(product(), *args, stdin=stdin, status=status)
