"""The real Playwright server with the machine's Chromium, on local pages: who shares a browser, and who does not."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from gateway.harness import LEGACY, stdio, text
from kit import Scene, product, until

PACKAGE = "@playwright/mcp@0.0.88"
# Without these, Chromium contacts its maker's hosts at each start.
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAGE = "<title>{name}</title><button onclick='this.textContent = `clicked on {name}`'>untouched</button>"
CLICK = "() => document.querySelector('button').click()"


def configure(scene: Scene, **fields: str) -> None:
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium package"
    os.environ["PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD"] = "1"
    scene.use_npm(PACKAGE)
    # Chromium does not start as root with its sandbox.
    launch = {"executablePath": chromium, "headless": True, "args": OFFLINE, "chromiumSandbox": os.geteuid() != 0}
    options = scene.dir / "playwright.json"
    options.write_text(json.dumps({"browser": {"browserName": "chromium", "isolated": True, "launchOptions": launch}}))
    scene.configure(browser=stdio("playwright-mcp", "--config", options, **fields))


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def site(scene: Scene, *names: str) -> Iterator[str]:
    """Serves a page `NAME.html` for each name on loopback. Gives the site's address."""
    folder = scene.dir / "site"
    folder.mkdir()
    for name in names:
        (folder / f"{name}.html").write_text(PAGE.format(name=name))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def descendants(root: int) -> set[int]:
    """The running processes of this tree."""
    try:
        children = [path.read_text() for path in Path(f"/proc/{root}/task").glob("*/children")]
        if Path(f"/proc/{root}/stat").read_text().rsplit(") ", 1)[1].startswith("Z"):
            return set()
    except OSError:
        return set()
    return {root}.union(*(descendants(int(child)) for child in " ".join(children).split()))


class Agent:
    """A client of `serve browser`."""

    def __init__(self, scene: Scene) -> None:
        command = ["--config", "cordis.yml", "serve", "browser"]
        pipe = subprocess.PIPE
        self.process = scene.start(product(), *command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        client = {"name": "agent", "version": "1"}
        self.ask("initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        self.send({"id": 1, "method": method, "params": params})
        messages = map(json.loads, self.process.stdout or [])
        return dict(next(message for message in messages if "method" not in message)["result"])

    def call(self, name: str, **arguments: str) -> str:
        return text(self.ask("tools/call", {"name": name, "arguments": arguments}))

    def leave(self) -> None:
        self.process.communicate(timeout=30)


def step_a_project_keeps_its_page_between_calls(scene: Scene) -> None:
    configure(scene, scope="project")
    with site(scene, "shop") as address:
        scene.cordis("call", "browser.browser_navigate", f"url={address}/shop.html")
        scene.cordis("call", "browser.browser_evaluate", f"function={CLICK}")
        assert "clicked on shop" in scene.cordis("call", "browser.browser_snapshot")
        assert "clicked on shop" in Agent(scene).call("browser_snapshot")

    (row,) = json.loads(scene.cordis("status", "--json"))
    processes = descendants(row["backgroundHost"])
    assert (row["scope"], row["clients"]) == ("project", 2) and len(processes) > 3, row
    print(f"     the server and its browser hold {row['memoryBytes'] >> 20} MiB")
    assert scene.cordis("stop", "browser") == "stopped browser\n"
    until("the browser has ended", lambda: not any(map(descendants, processes)))


def step_two_agents_each_see_their_own_page(scene: Scene) -> None:
    configure(scene)
    agents = {name: Agent(scene) for name in ["shop", "blog"]}
    with site(scene, *agents) as address:
        for name, agent in agents.items():
            agent.call("browser_navigate", url=f"{address}/{name}.html")
        agents["shop"].call("browser_evaluate", function=CLICK)
        shop, blog = (agent.call("browser_snapshot") for agent in agents.values())
    assert "clicked on shop" in shop and "blog" not in shop, shop
    assert "untouched" in blog and "blog.html" in blog and "shop" not in blog, blog
    for agent in agents.values():
        agent.leave()
