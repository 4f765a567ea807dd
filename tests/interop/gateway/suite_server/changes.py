"""Tools that change a list, and the modern client's streams that hear of it."""

from collections import Counter

from .wire import META, Handler, Json, said, send

# The filter of each open `subscriptions/listen`, by the request's id.
listeners: dict[str | int, Json] = {}
# How often each list has changed.
versions: Counter[str] = Counter()


def notify(listener: str | int, method: str, **params: Json) -> None:
    send(method=method, params={"_meta": {META + "subscriptionId": listener}, **params})


def listen(request: Json) -> None:
    listeners[request["id"]] = wanted = request["params"]["notifications"]
    notify(request["id"], "notifications/subscriptions/acknowledged", notifications=wanted)


def change(kind: str) -> Json:
    versions[kind] += 1
    for listener, wanted in list(listeners.items()):
        if wanted.get(f"{kind}ListChanged"):
            notify(listener, f"notifications/{kind}/list_changed")
    return said("changed")


TOOLS: dict[str, Handler] = {
    "test_trigger_prompt_change": lambda _: change("prompts"),
    "test_trigger_tool_change": lambda _: change("tools"),
}
