"""The official conformance suite: what it requires, and the reports that it writes."""

import json
import re
from typing import Any

from kit import Scene

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"


def required_scenarios(scene: Scene, revision: str, side: str) -> list[str]:
    """The scenarios that a `client` or a `server` of this revision must pass."""
    package = scene.use_npm(SUITE) / "node_modules" / "@modelcontextprotocol" / "conformance"
    requirements = (package / "requirements" / f"{revision}.yaml").read_text()
    section = re.split(r"\n\w+:", requirements.split(f"\n{side}:")[1])[0]
    return re.findall(r"^  - (\S+)$", section, re.MULTILINE)


def checks_of(scene: Scene, report_name: str) -> list[dict[str, Any]]:
    """The checks of one scenario, after a run with `-o results`."""
    (report,) = (scene.dir / "results").glob(f"{report_name}-[0-9][0-9][0-9][0-9]-*/checks.json")
    return list(json.loads(report.read_text()))
