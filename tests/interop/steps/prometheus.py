"""A real Prometheus scrapes /metrics, with the config that the docs show."""

import http.client
import json
import re
import urllib.parse
from typing import Any

from gateway.harness import TOKEN, Gateway, stdio
from kit import ROOT, TIMEOUT_S, Scene, conda, fixture, free_port, is_listening, until

PROMETHEUS = "prometheus=2.34.0"
ODD_NAME = 'say "hi" \\ é'


def ask(port: int, path: str) -> Any:
    """The data of an answer of Prometheus's API; nothing while it is starting."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)
    try:
        connection.request("GET", f"/api/v1/{path}")
        response = connection.getresponse()
        return json.load(response)["data"] if response.status == 200 else {}
    finally:
        connection.close()


def start_prometheus(scene: Scene, gateway: Gateway) -> int:
    shown = re.search(r"```yml\n(scrape_configs:.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)
    assert shown
    (scene.dir / "token").write_text(TOKEN)
    job = shown[1].replace("127.0.0.1:8700", f"127.0.0.1:{gateway.port}")
    job = re.sub(r"credentials_file: .*", "credentials_file: token", job)
    (scene.dir / "prometheus.yml").write_text("global: {scrape_interval: 1s}\n" + job)
    port = free_port()
    with (scene.dir / "prometheus.log").open("w") as log:
        scene.start(conda(PROMETHEUS) / "prometheus", f"--web.listen-address=127.0.0.1:{port}", stderr=log)
    until("Prometheus listens", lambda: is_listening(port))
    return port


def step_prometheus_scrapes_calls_and_rows(scene: Scene) -> None:
    odd = json.dumps([{"name": ODD_NAME, "inputSchema": {"type": "object"}}])
    broken = stdio("no-such-program", reconnect={"enabled": False})
    scene.configure(s=stdio(fixture(), "scripted", "--define", odd), broken=broken)
    gateway = Gateway(scene)
    odd_tool = next(tool["name"] for tool in gateway.tools() if "say" in tool["name"])
    for name in ["s__echo", "s__echo", odd_tool]:
        gateway.call(name)
    gateway.call("s__reply", raw='{"isError": true, "content": []}')
    gateway.call("s__sleep", ms=600)
    gateway.call("s__exit")
    until("the server is back", lambda: not gateway.call("s__pid").get("isError"))
    port = start_prometheus(scene, gateway)

    def series(query: str) -> list[dict[str, Any]]:
        return list(ask(port, "query?" + urllib.parse.urlencode({"query": query})).get("result", []))

    def value(query: str) -> float:
        (only,) = series(query)
        return float(only["value"][1])

    until("it has scraped", lambda: series("up"))
    (target,) = ask(port, "targets")["activeTargets"]
    assert target["health"] == "up", target
    assert value('cordis_mcp_calls_total{server="s",tool="echo",outcome="ok"}') == 2
    assert value('cordis_mcp_calls_total{tool="reply",outcome="error"}') == 1
    assert ODD_NAME in [found["metric"]["tool"] for found in series("cordis_mcp_call_result_bytes_total")]
    assert value('histogram_quantile(0.5, cordis_mcp_call_duration_seconds_bucket{tool="sleep"})') > 0.5
    assert value("sum(cordis_mcp_call_duration_seconds_count)") == value("sum(cordis_mcp_calls_total)")
    states = {found["metric"]["server"]: found["metric"]["state"] for found in series("cordis_mcp_row_state == 1")}
    assert states == {"s": "ready", "broken": "failed"}, states
    assert value('cordis_mcp_row_restarts_total{server="s"}') == 1
    assert value("cordis_mcp_calls_unrecorded_total") == 0
