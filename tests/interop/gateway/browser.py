"""What browser.mjs does, with the official Python client. Runs in an environment of its own."""

import asyncio
import json
import sys
from typing import Any

import httpx2  # type: ignore[import-not-found]
from mcp import Client, types  # type: ignore[import-not-found]
from mcp.client.streamable_http import streamable_http_client  # type: ignore[import-not-found]


async def browse(client: Any, plan: dict[str, Any]) -> dict[str, Any]:
    reference = types.PromptReference(**plan["completion"]["ref"])
    return {
        "version": client.protocol_version,
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "prompts": [prompt.name for prompt in (await client.list_prompts()).prompts],
        "resources": [resource.uri for resource in (await client.list_resources()).resources],
        "templates": [it.uri_template for it in (await client.list_resource_templates()).resource_templates],
        "called": [await client.call_tool(**call) for call in plan["calls"]],
        "got": [await client.get_prompt(**prompt) for prompt in plan["prompts"]],
        "read": [await client.read_resource(uri) for uri in plan["uris"]],
        "completed": (await client.complete(reference, plan["completion"]["argument"])).completion.values,
    }


async def main(plan: dict[str, Any]) -> None:
    errors: list[str] = []

    async def note_error(message: object) -> None:
        if isinstance(message, Exception):
            errors.append(repr(message))

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {plan['token']}"}, timeout=60) as http:
        transport = streamable_http_client(plan["url"], http_client=http)
        async with Client(transport, mode=plan["mode"], message_handler=note_error) as client:
            seen = await browse(client, plan) | {"errors": errors}
    print(json.dumps(seen, default=lambda model: model.model_dump(mode="json", by_alias=True)))


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
