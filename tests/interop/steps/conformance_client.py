"""The official conformance suite's required client scenarios, against examples/conformance_client.rs."""

import os
import re
import shlex

from gateway.suite import SUITE, checks_of, required_scenarios
from kit import Scene, built

# The suite's mocks listen on every interface, so they get a network of their own.
ISOLATED = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Checks of what a modern client of tools never sends or offers.
NOT_APPLICABLE = re.compile(
    r"did not send a (initialize|notifications/initialized|prompts/\w+) request|(roots|sampling) capability if present"
)


def run_suite(scene: Scene, revision: str) -> None:
    scene.use_npm(SUITE)
    client = shlex.quote(str(built("--example", "conformance_client")))
    scene.run(*ISOLATED, "conformance", "client", "--command", client, "--requirements", revision, "-o", "results")


def check(scene: Scene, names: list[str], scenarios: int, checks: int) -> None:
    """A client that does nothing passes some scenarios, so the distinct checks that succeed are counted too."""
    passed = 0
    for name in names:
        results = checks_of(scene, name)
        for result in results:
            reason = result.get("errorMessage") or result["description"]
            is_excused = result["status"] == "SKIPPED" and NOT_APPLICABLE.search(reason)
            assert result["status"] in ("SUCCESS", "INFO") or is_excused, f"{name}: {result}"
        succeeded = {result["id"] for result in results if result["status"] == "SUCCESS"}
        assert succeeded, f"{name} ran no check"
        passed += len(succeeded)
    assert (len(names), passed) == (scenarios, checks), f"{len(names)} scenarios with {passed} checks"


def step_2025_11_25(scene: Scene) -> None:
    run_suite(scene, "2025-11-25")
    check(scene, required_scenarios(scene, "2025-11-25", "client"), scenarios=18, checks=194)


def step_2026_07_28(scene: Scene) -> None:
    run_suite(scene, "2026-07-28")
    check(scene, required_scenarios(scene, "2026-07-28", "client"), scenarios=32, checks=318)
    check(scene, ["json-schema-2020-12-preservation"], scenarios=1, checks=9)
