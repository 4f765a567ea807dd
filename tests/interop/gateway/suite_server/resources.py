"""Resources, and one template."""

import re

from .wire import INVALID_PARAMS, Handler, Json, RpcError, is_modern

LEGACY_NOT_FOUND = -32002
TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "data"}
CONTENTS = {
    "test://static-text": {"mimeType": "text/plain", "text": "some words"},
    "test://static-binary": {"mimeType": "image/png", "blob": "AAAA"},
    "test://watched-resource": {"mimeType": "text/plain", "text": "it never changes"},
}


def read(params: Json) -> Json:
    uri = params["uri"]
    if uri in CONTENTS:
        return {"contents": [{"uri": uri} | CONTENTS[uri]]}
    if match := re.fullmatch(r"test://template/([^/]+)/data", uri):
        return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": f"the data of {match[1]}"}]}
    raise RpcError(INVALID_PARAMS if is_modern(params) else LEGACY_NOT_FOUND, "There is no such resource", uri=uri)


METHODS: dict[str, Handler] = {
    "resources/list": lambda _: {"resources": [{"uri": uri, "name": uri, "description": "Fixed"} for uri in CONTENTS]},
    "resources/templates/list": lambda _: {"resourceTemplates": [TEMPLATE]},
    "resources/read": read,
    "resources/subscribe": lambda _: {},
    "resources/unsubscribe": lambda _: {},
}
