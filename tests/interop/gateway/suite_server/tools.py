"""Tools that return content, report while they run, or send a request to a legacy client."""

import time

from .wire import META, STRING, Handler, Json, ask, form, is_modern, said, sampling, send

# The suite looks at the shape of these blocks, and does not decode them.
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}
RESOURCE = {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "a note"}}
TITLED = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
DEFAULTS: dict[str, Json] = {
    "name": STRING | {"default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
ENUMS: dict[str, Json] = {
    "untitledSingle": STRING | {"enum": ["a", "b"]},
    "titledSingle": STRING | {"oneOf": TITLED},
    "legacyEnum": STRING | {"enum": ["a", "b"], "enumNames": ["A", "B"]},
    "untitledMulti": {"type": "array", "items": STRING | {"enum": ["a", "b"]}},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}
SCHEMAS: dict[str, Json] = {
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "place", "type": "string"}},
        "properties": {"to": {"$ref": "#place"}, "from": {"$ref": "#place"}},
        "allOf": [{"anyOf": [{"required": ["to"]}, {"required": ["from"]}]}],
        "if": {"required": ["to"]},
        "then": {"minProperties": 2},
        "else": {"maxProperties": 1},
        "additionalProperties": False,
    },
    "test_mirrored": {"properties": {"region": STRING | {"x-mcp-header": "Region"}}},
}


def report_progress(params: Json) -> Json:
    for step in 0, 50, 100:
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": step, "total": 100}
        send(method="notifications/progress", params=progress)
        time.sleep(0.05)
    return said("done")


def log(params: Json) -> Json:
    if not is_modern(params) or META + "logLevel" in params["_meta"]:
        for stage in "begun", "half done", "done":
            send(method="notifications/message", params={"level": "info", "data": stage})
            time.sleep(0.05)
    return said("done")


TOOLS: dict[str, Handler] = {
    # One scenario calls whichever tool is listed first, and needs it to succeed.
    "answer_plainly": said,
    "greet": lambda params: said(f"Hello, {params.get('arguments', {}).get('name')}!"),
    "json_schema_2020_12_tool": said,
    "test_audio_content": lambda _: said("a sound", AUDIO),
    "test_elicitation": lambda params: said(ask(form(params["arguments"]["message"], username=STRING, email=STRING))),
    "test_elicitation_sep1034_defaults": lambda _: said(ask(form("Defaults", **DEFAULTS))),
    "test_elicitation_sep1330_enums": lambda _: said(ask(form("Choices", **ENUMS))),
    "test_embedded_resource": lambda _: said("a resource", RESOURCE),
    "test_error_handling": lambda _: said("it failed") | {"isError": True},
    "test_image_content": lambda _: said("a picture", IMAGE),
    "test_logging_tool": log,
    "test_mirrored": said,
    "test_multiple_content_types": lambda _: said("several", IMAGE, RESOURCE),
    "test_sampling": lambda params: said(ask(sampling(params["arguments"]["prompt"]))),
    "test_simple_text": said,
    "test_tool_with_logging": log,
    "test_tool_with_progress": report_progress,
}
