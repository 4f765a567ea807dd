// Lists all that a server has with the official TypeScript client, 1.x or 2.x, uses what a JSON plan names, and prints
// what it saw.
const { major, url, token, mode, calls, prompts, uris, completion } = JSON.parse(process.argv[2]);
const { Client, StreamableHTTPClientTransport } =
  major === 2
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${token}` } },
});
const client = new Client({ name: "interop", version: "1.0.0" }, major === 2 ? { versionNegotiation: { mode } } : {});
const errors = [];
client.onerror = (error) => errors.push(String(error));

await client.connect(transport);
const seen = {
  errors,
  version: major === 2 ? client.getNegotiatedProtocolVersion() : transport.protocolVersion,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  prompts: (await client.listPrompts()).prompts.map((prompt) => prompt.name),
  resources: (await client.listResources()).resources.map((resource) => resource.uri),
  templates: (await client.listResourceTemplates()).resourceTemplates.map((template) => template.uriTemplate),
  called: await Promise.all(calls.map((call) => client.callTool(call))),
  got: await Promise.all(prompts.map((prompt) => client.getPrompt(prompt))),
  read: await Promise.all(uris.map((uri) => client.readResource({ uri }))),
  completed: (await client.complete(completion)).completion.values,
};
console.log(JSON.stringify(seen));
await client.close();
