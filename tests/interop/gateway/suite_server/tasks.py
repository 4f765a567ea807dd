"""The tasks extension of the modern era, and the tools that use it."""

import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from . import rounds
from .wire import INVALID_PARAMS, META, Handler, Json, RpcError, capabilities, missing_capability, said

EXTENSION = META + "tasks"


@dataclass
class Task:
    """It ends with `outcome` once its time is up and no input is pending."""

    outcome: Json
    ends_at: float
    pending: Json
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    def state(self) -> Json:
        if self.pending:
            return {"status": "input_required", "inputRequests": self.pending}
        return {"status": "working"} if time.monotonic() < self.ends_at else self.outcome

    def describe(self, state: Json) -> Json:
        times = {"createdAt": self.created_at, "lastUpdatedAt": self.created_at, "ttlMs": 60_000, "pollIntervalMs": 50}
        return {"taskId": self.id} | times | state


tasks: dict[str, Task] = {}


def is_declared(params: Json) -> bool:
    return EXTENSION in capabilities(params).get("extensions", {})


def require_extension(params: Json) -> None:
    if not is_declared(params):
        raise missing_capability(extensions={EXTENSION: {}})


def completed(result: Json) -> Json:
    return {"status": "completed", "result": result | {"resultType": "complete"}}


def create(params: Json, outcome: Json, seconds: float = 0, **pending: Json) -> Json:
    require_extension(params)
    task = Task(outcome, time.monotonic() + seconds, pending)
    tasks[task.id] = task
    return task.describe({"resultType": "task", "status": "working"})


def find(params: Json) -> Task:
    require_extension(params)
    if params.get("taskId") not in tasks:
        raise RpcError(INVALID_PARAMS, "There is no such task")
    return tasks[params["taskId"]]


def get(params: Json) -> Json:
    task = find(params)
    return task.describe(task.state())


def update(params: Json) -> Json:
    task = find(params)
    task.pending = {key: request for key, request in task.pending.items() if key not in params["inputResponses"]}
    return {}


def cancel(params: Json) -> Json:
    task = find(params)
    if task.state()["status"] in ("working", "input_required"):
        task.outcome, task.ends_at, task.pending = {"status": "cancelled"}, 0, {}
    return {}


def compute(params: Json) -> Json:
    seconds = params["arguments"]["seconds"]
    if is_declared(params):
        return create(params, completed(said("computed")), seconds)
    time.sleep(seconds)
    return said("computed")


def ask_then_create(params: Json) -> Json:
    requests = {"user_name": rounds.NAME}
    given = rounds.answers(params, requests)
    return create(params, completed(said(given))) if given else rounds.input_required(requests)


METHODS: dict[str, Handler] = {"tasks/get": get, "tasks/update": update, "tasks/cancel": cancel}
TOOLS: dict[str, Handler] = {
    "confirm_delete": lambda params: create(params, completed(said("deleted")), confirm=rounds.CONFIRMATION),
    "failing_job": lambda params: create(params, completed(said("it failed") | {"isError": True})),
    "multi_input": lambda params: create(params, completed(said("both")), name=rounds.NAME, ok=rounds.CONFIRMATION),
    "protocol_error_job": lambda params: create(params, {"status": "failed", "error": RpcError(-32603, "Broken").body}),
    "slow_compute": compute,
    "test_tool_with_task": ask_then_create,
}
