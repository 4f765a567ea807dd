"""Tools that ask a modern client for input by an `input_required` result."""

import uuid

from .wire import (
    INVALID_PARAMS,
    STRING,
    Handler,
    Json,
    RpcError,
    capabilities,
    form,
    missing_capability,
    said,
    sampling,
)

NAME = form("What is your name?", name=STRING)
CONFIRMATION = form("Are you sure?", ok={"type": "boolean"})
ROOTS = {"method": "roots/list", "params": {}}
# Each state that was given out, and the round that it belongs to.
issued_states: dict[str, int] = {}


def answers(params: Json, requests: Json) -> Json | None:
    """The client's answers to these requests, if it has given them all."""
    given = params.get("inputResponses") or {}
    return {key: given[key] for key in requests} if all(isinstance(given.get(key), dict) for key in requests) else None


def input_required(requests: Json) -> Json:
    return {"resultType": "input_required", "inputRequests": requests}


def asking(**requests: Json) -> Handler:
    """A tool with one round and no state."""
    return lambda params: said(given) if (given := answers(params, requests)) else input_required(requests)


def asking_with_state(*rounds: Json) -> Handler:
    def handle(params: Json) -> Json:
        index = 0
        if "requestState" in params:
            if params["requestState"] not in issued_states:
                raise RpcError(INVALID_PARAMS, "This server did not issue the requestState")
            index = issued_states[params["requestState"]]
            if answers(params, rounds[index]):
                index += 1
        if index == len(rounds):
            return said(f"state-ok: {params['inputResponses']}")
        issued_states[state := str(uuid.uuid4())] = index
        return input_required(rounds[index]) | {"requestState": state}

    return handle


def ask_what_is_declared(params: Json) -> Json:
    by_capability = {"elicitation": NAME, "sampling": sampling("Say hello"), "roots": ROOTS}
    requests = {key: request for key, request in by_capability.items() if key in capabilities(params)}
    return asking(**requests)(params) if requests else said("nothing to ask")


def require_sampling(params: Json) -> Json:
    if "sampling" not in capabilities(params):
        raise missing_capability(sampling={})
    return said("sampling is declared")


TOOLS: dict[str, Handler] = {
    "test_input_required_result_capabilities": ask_what_is_declared,
    "test_input_required_result_elicitation": asking(user_name=NAME),
    "test_input_required_result_list_roots": asking(client_roots=ROOTS),
    "test_input_required_result_multi_round": asking_with_state(
        {"step1": NAME}, {"step2": form("Which colour?", color=STRING)}
    ),
    "test_input_required_result_multiple_inputs": asking_with_state(
        {"user_name": NAME, "greeting": sampling("Say hello"), "client_roots": ROOTS}
    ),
    "test_input_required_result_request_state": asking_with_state({"confirm": CONFIRMATION}),
    "test_input_required_result_sampling": asking(capital_question=sampling("Name the capital of France")),
    "test_input_required_result_tampered_state": asking_with_state({"confirm": CONFIRMATION}),
    "test_missing_capability": require_sampling,
    "test_streaming_elicitation": asking(user_name=NAME),
}
