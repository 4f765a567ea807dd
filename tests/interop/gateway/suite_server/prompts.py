"""Prompts, and completions of their arguments."""

from . import changes, rounds
from .tools import IMAGE
from .wire import STRING, Handler, Json, form, text

ARGUMENTS = {"test_prompt_with_arguments": ["arg1", "arg2"], "test_prompt_with_embedded_resource": ["resourceUri"]}


def messages(*blocks: Json) -> Json:
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def embed(params: Json) -> Json:
    resource = {"uri": params["arguments"]["resourceUri"], "mimeType": "text/plain", "text": "a note"}
    return messages({"type": "resource", "resource": resource}, text("Read this."))


def ask_for_context(params: Json) -> Json:
    requests = {"user_context": form("In which context?", context=STRING)}
    given = rounds.answers(params, requests)
    return messages(text(given)) if given else rounds.input_required(requests)


PROMPTS: dict[str, Handler] = {
    "test_input_required_result_prompt": ask_for_context,
    "test_prompt_with_arguments": lambda params: messages(text(params["arguments"])),
    "test_prompt_with_embedded_resource": embed,
    "test_prompt_with_image": lambda _: messages(IMAGE, text("Look at this.")),
    "test_simple_prompt": lambda _: messages(text("Say hello.")),
}


def define(name: str) -> Json:
    arguments = [{"name": argument, "required": True} for argument in ARGUMENTS.get(name, [])]
    return {"name": name, "description": f"Version {changes.versions['prompts']}", "arguments": arguments}


METHODS: dict[str, Handler] = {
    "prompts/list": lambda _: {"prompts": [define(name) for name in PROMPTS]},
    "prompts/get": lambda params: PROMPTS[params["name"]](params),
    "completion/complete": lambda params: {"completion": {"values": [params["argument"]["value"] + "rot"]}},
}
