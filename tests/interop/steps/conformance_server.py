"""The official conformance suite's server scenarios, through `/mcp/NAME` with gateway/suite_server behind it."""

import sys

from gateway.harness import HERE, LEGACY, MODERN, Gateway, on_loopback_only, stdio
from gateway.suite import SUITE, checks_of, required_scenarios
from gateway.suite_proxy import proxy_to
from kit import Scene

# The suite runs these too, but does not require them.
OTHER_LEGACY = ["json-schema-2020-12", "server-session-lifecycle"]
OTHER_MODERN = ["json-schema-2020-12", "http-custom-header-server-validation", "http-header-validation"]
# `tasks-status-notifications` is not here because the suite skips its only check, whatever the server does.
TASKS = [
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-wire-fields",
]


def install(scene: Scene) -> None:
    scene.use_npm(SUITE)


def run_suite(scene: Scene, revision: str, protocol: str) -> None:
    server = stdio(sys.executable, "-B", "-m", "suite_server", cwd=HERE, protocol=protocol, roots=True)
    scene.configure(suite=server)
    with proxy_to(Gateway(scene).port) as port:
        url = f"http://127.0.0.1:{port}/mcp/suite"
        scene.run("conformance", "server", "--url", url, "--requirements", revision, "-o", "results")


def check(scene: Scene, names: list[str], scenarios: int, checks: int) -> None:
    """A server that does nothing passes some scenarios, so the checks that succeed are counted too."""
    passed = {}
    for name in names:
        results = checks_of(scene, f"server-{name}")
        faults = [result for result in results if result["status"] not in ("SUCCESS", "INFO")]
        assert not faults, f"{name}: {faults}"
        passed[name] = sum(result["status"] == "SUCCESS" for result in results)
        assert passed[name], f"{name} ran no check"
    assert (len(passed), sum(passed.values())) == (scenarios, checks), f"{sum(passed.values())} checks: {passed}"


@on_loopback_only(install)
def step_2025_11_25(scene: Scene) -> None:
    run_suite(scene, LEGACY, "legacy")
    check(scene, required_scenarios(scene, LEGACY, "server"), scenarios=30, checks=69)
    check(scene, OTHER_LEGACY, scenarios=2, checks=11)


@on_loopback_only(install)
def step_2026_07_28(scene: Scene) -> None:
    run_suite(scene, MODERN, "modern")
    check(scene, required_scenarios(scene, MODERN, "server"), scenarios=37, checks=120)
    check(scene, TASKS, scenarios=9, checks=44)
    check(scene, OTHER_MODERN, scenarios=3, checks=32)
