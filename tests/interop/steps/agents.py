"""Claude Code, Codex, Gemini CLI and opencode each take a turn direct and one after `connect`, with a scripted model.

They have a scratch home, a dummy key, and a proxy that leads nowhere for all but loopback.
"""

import json
from collections.abc import Callable
from pathlib import Path

from agent_model import Json, calling, tools_in
from gateway.real import NPM
from kit import Scene, Word, fixture, free_port, node, npm

PACKAGES = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
]
TOKEN = "tok3nOfTheLedger0815"
DUMMY_KEY = "not-a-key"
VARIABLES = {"LEDGER_TOKEN": TOKEN}


def ledger(scene: Scene) -> str:
    """A server that starts only if it is given its token. Its tool `client` returns what its client has said."""
    script = scene.dir / "ledger"
    script.write_text(f'#!/bin/sh\n[ "$LEDGER_TOKEN" = {TOKEN} ] && exec "{fixture()}" full --label ledger\n')
    script.chmod(0o700)
    return str(script)


def program(pattern: str) -> Path:
    """No install script has run, so the programs that those would link are taken from their own packages."""
    return min((npm(*PACKAGES) / "node_modules").glob(pattern))


def check(scene: Scene, agent: str, file: str, text: str, command_for: Callable[[str], list[Word]]) -> None:
    """`file` gets `text`, which has the server `ledger`. `command_for` gives a turn's command for a model's URL."""
    scene.add_to_path(node())
    nowhere = f"http://127.0.0.1:{free_port()}"
    scene.env |= {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1", "DO_NOT_TRACK": "1"}
    # Codex does not pass these on, so its entry must.
    scene.env |= {"XDG_STATE_HOME": str(scene.dir / "state"), "XDG_CACHE_HOME": str(scene.dir / "cache")}
    config = scene.dir / file
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text)
    project = scene.dir / "project"
    project.mkdir()

    def turn() -> list[Json]:
        with calling("client") as (url, requests):
            scene.run("env", "--chdir", project, *command_for(url))
        assert "clientInfo" in json.dumps(requests[-1]), "the server's answer has not reached the model"
        return [tool for tool in tools_in(requests[0]) if "ledger" in tool["name"] + tool.get("namespace", "")]

    direct = turn()
    before = config.read_text()
    scene.cordis("connect", agent)
    scene.cordis("disconnect", agent)
    assert config.read_text() == before

    scene.cordis("connect", agent)
    assert TOKEN not in config.read_text()
    assert turn() == direct
    calls = [json.loads(line) for line in scene.cordis("calls", "--json").splitlines()]
    assert [(call["server"], call["tool"], call["outcome"]) for call in calls] == [("ledger", "client", "ok")], calls
    scene.cordis("doctor")
    scene.cordis("disconnect", agent)
    assert str(scene.dir / "ledger") in config.read_text()


def step_claude_code(scene: Scene) -> None:
    def command_for(url: str) -> list[Word]:
        scene.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY}
        return [program("@anthropic-ai/claude-code-linux-*/claude"), "--print", "Go.", "--allowedTools", "mcp__ledger"]

    scene.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ENABLE_TOOL_SEARCH": "false"}
    servers = {"ledger": {"type": "stdio", "command": ledger(scene), "env": VARIABLES}}
    check(scene, "claude-code", ".claude.json", json.dumps({"mcpServers": servers}), command_for)


def step_codex(scene: Scene) -> None:
    def command_for(url: str) -> list[Word]:
        address = f"model_providers.local.base_url={url}/v1"
        return [program(".bin/codex"), "exec", "--skip-git-repo-check", "--config", address, "Go."]

    text = f"""model = "scripted"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.local = {{ name = "local", wire_api = "responses" }}

[mcp_servers.ledger] # The books.
command = "{ledger(scene)}"
required = true
default_tools_approval_mode = "approve"

[mcp_servers.ledger.env]
LEDGER_TOKEN = "{TOKEN}"
"""
    check(scene, "codex", ".codex/config.toml", text, command_for)


def step_gemini(scene: Scene) -> None:
    def command_for(url: str) -> list[Word]:
        scene.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": DUMMY_KEY}
        return [program(".bin/gemini"), "--model", "gemini-2.5-flash", "--prompt", "Go."]

    scene.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "LEDGER_TOKEN": TOKEN}
    # Gemini CLI hides a variable of this name from its servers, unless the entry refers to it.
    entry = {"command": ledger(scene), "env": {"LEDGER_TOKEN": "$LEDGER_TOKEN"}, "trust": True}
    settings = {
        "mcpServers": {"ledger": entry},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    check(scene, "gemini", ".gemini/settings.json", json.dumps(settings, indent=2), command_for)


def step_opencode(scene: Scene) -> None:
    def command_for(url: str) -> list[Word]:
        provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY}}
        settings: Json = {"provider": {"local": provider | {"models": {"scripted": {}}}}}
        scene.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        return [program("opencode-linux-*/bin/opencode"), "run", "--model", "local/scripted", "Go."]

    switches = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
    scene.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches} | {"npm_config_offline": "true"}
    entry = {"type": "local", "command": [ledger(scene)], "environment": VARIABLES}
    text = f'{{\n  // The books.\n  "mcp": {json.dumps({"ledger": entry})},\n}}\n'
    check(scene, "opencode", ".config/opencode/opencode.jsonc", text, command_for)


def step_a_call_that_waits_for_the_filesystem_server_finds_its_roots_applied(scene: Scene) -> None:
    scene.use_npm(*NPM)
    scene.configure(files={"transport": "stdio", "command": "mcp-server-filesystem", "roots": True})
    for _ in range(3):
        assert str(scene.dir) in scene.cordis("call", "files.list_allowed_directories")
