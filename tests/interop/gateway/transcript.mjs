// Uses all of server-everything with the official TypeScript client, and prints every message of both sides.
// The arguments are the command that starts the server, or a gateway in front of it.
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const LOG = "notifications/message";
// The client never opens this address.
const PAGE = "http://127.0.0.1/consent";
// The arguments of each call. The other tools are used further down.
const CALLS = {
  echo: [{ message: "héllo ☃" }, { message: 7 }],
  "get-annotated-message": ["error", "success", "debug"].map((messageType) => ({ messageType, includeImage: true })),
  "get-env": [{}],
  "get-resource-links": [{ count: 4 }],
  "get-resource-reference": [{ resourceType: "Text" }, { resourceType: "Blob" }, { resourceId: -1 }],
  "get-roots-list": [{}],
  "get-structured-content": [{ location: "Chicago" }],
  "get-sum": [{ a: 0.1, b: 1e21 }],
  "get-tiny-image": [{}],
  "gzip-file-as-resource": ["resourceLink", "resource"].map((outputType) => ({
    name: `${outputType}.gz`,
    data: "data:text/plain,hello",
    outputType,
  })),
  "trigger-elicitation-request": [{}, {}, {}],
  "trigger-elicitation-request-async": [{}],
  "trigger-long-running-operation": [{ duration: 0.3, steps: 3 }],
  "trigger-sampling-request": [{ prompt: "Say hello" }, { prompt: "Refuse this" }],
  "trigger-sampling-request-async": [{ prompt: "Say hello later" }],
  "trigger-url-elicitation": [{ url: PAGE }, { url: PAGE, errorPath: true }],
};
const PROMPT_ARGUMENTS = {
  city: "Zürich",
  state: "ZH",
  department: "Sales",
  name: "Eve",
  resourceType: "Blob",
  resourceId: "3",
};

// Each section has a title and the messages in the order in which the client sent and received them.
const sections = [];
const record = (entry) => sections.at(-1).messages.push(structuredClone(entry));

class RecordingTransport extends StdioClientTransport {
  start() {
    const deliver = this.onmessage;
    this.onmessage = (message) => {
      record({ received: message });
      deliver(message);
    };
    return super.start();
  }

  send(message) {
    record({ sent: message });
    return super.send(message);
  }
}

// An error response is part of the transcript, like any other.
async function section(title, action) {
  sections.push({ title, messages: [] });
  try {
    return await action();
  } catch (error) {
    if (!sections.at(-1).messages.some(({ received }) => received?.error)) throw error;
  }
}

// Waits until the current section has this many messages of the method.
async function arrival(method, count = 1) {
  const deadline = Date.now() + 20_000;
  while (sections.at(-1).messages.filter(({ received }) => received?.method === method).length < count) {
    if (Date.now() > deadline) throw new Error(`${method} did not come: ${JSON.stringify(sections.at(-1))}`);
    await sleep(5);
  }
}

const capabilities = {
  elicitation: { form: {}, url: {} },
  roots: { listChanged: true },
  sampling: {},
  tasks: { requests: { elicitation: { create: {} }, sampling: { createMessage: {} } } },
};
const taskStore = new InMemoryTaskStore();
const client = new Client({ name: "interop", version: "1.0.0" }, { capabilities, taskStore });
const roots = [{ uri: "file:///projects/first", name: "First" }];
const formActions = ["accept", "decline", "cancel"];

// Gives the result at once, or as a finished task if the server has asked for one.
async function respond(request, result) {
  if (!request.params.task) return result;
  const task = structuredClone(await taskStore.createTask(request.params.task, 0, request));
  await taskStore.storeTaskResult(task.taskId, "completed", result);
  return { task };
}

client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots }));
client.setRequestHandler(types.CreateMessageRequestSchema, (request) => {
  if (request.params.messages[0].content.text.includes("Refuse")) {
    throw new types.McpError(-1, "The user refused", { reason: "cost" });
  }
  return respond(request, { role: "assistant", model: "scripted", content: { type: "text", text: "Hello" } });
});
client.setRequestHandler(types.ElicitRequestSchema, (request) => {
  if (request.params.mode === "url") return { action: "accept" };
  const action = formActions.shift() ?? "accept";
  const content = request.params.requestedSchema.properties.name ? { name: "Ada" } : { interpretation: "snake" };
  return respond(request, action === "accept" ? { action, content } : { action });
});

const call = (name, args = {}) => client.callTool({ name, arguments: args }, undefined, { onprogress() {} });

async function useTools() {
  await section("tools", () => client.listTools());
  for (const [name, calls] of Object.entries(CALLS)) {
    for (const args of calls) {
      await section(`call ${name}`, async () => {
        await call(name, args);
        if (name === "gzip-file-as-resource") await arrival("notifications/resources/list_changed");
      });
    }
  }
}

async function useTask() {
  const params = { name: "simulate-research-query", arguments: { topic: "python", ambiguous: true }, task: {} };
  const { tasks } = client.experimental;
  await section("a task with a form", async () => {
    const { task } = await client.request({ method: "tools/call", params }, types.CreateTaskResultSchema);
    await tasks.getTaskResult(task.taskId, types.CallToolResultSchema);
    await tasks.getTask(task.taskId);
    await tasks.listTasks();
  });
}

async function usePrompts() {
  const { prompts } = await section("prompts", () => client.listPrompts());
  for (const { name, arguments: declared = [] } of prompts) {
    const args = Object.fromEntries(declared.map((argument) => [argument.name, PROMPT_ARGUMENTS[argument.name]]));
    await section(`prompt ${name}`, () => client.getPrompt({ name, arguments: args }));
    for (const [key, value] of Object.entries(args)) {
      const params = { ref: { type: "ref/prompt", name }, argument: { name: key, value: value[0] } };
      await section(`complete ${name} ${key}`, () => client.complete({ ...params, context: { arguments: args } }));
    }
  }
  await section("an unknown prompt", () => client.getPrompt({ name: "unknown" }));
}

async function useResources() {
  const { resources } = await section("resources", () => client.listResources());
  const { resourceTemplates } = await section("templates", () => client.listResourceTemplates());
  const uris = resources.map(({ uri }) => uri);
  for (const { uriTemplate: uri } of resourceTemplates) {
    uris.push(uri.replace("{resourceId}", "5"));
    const params = { ref: { type: "ref/resource", uri }, argument: { name: "resourceId", value: "5" } };
    await section(`complete ${uri}`, () => client.complete(params));
  }
  for (const uri of [...uris, "demo://unknown"]) await section(`read ${uri}`, () => client.readResource({ uri }));

  for (const uri of uris) await section(`subscribe ${uri}`, () => client.subscribeResource({ uri }));
  await section("updates", async () => {
    await call("toggle-subscriber-updates");
    await arrival("notifications/resources/updated", uris.length);
    await call("toggle-subscriber-updates");
  });
  for (const uri of uris) await section(`unsubscribe ${uri}`, () => client.unsubscribeResource({ uri }));
}

// The server logs once each time that its logging is switched on, at each level in turn.
async function useLogging() {
  for (const [index, level] of LEVELS.entries()) {
    await section(`log level ${level}`, async () => {
      await client.setLoggingLevel(level);
      for (let toggles = 0; toggles < 2 * LEVELS.length; toggles++) await call("toggle-simulated-logging");
      await arrival(LOG, LEVELS.length - index);
    });
  }
}

const [command, ...args] = process.argv.slice(2);
await section("handshake", async () => {
  await client.connect(new RecordingTransport({ command, args, env: process.env }));
  // The server asks for the roots by itself, and logs that it has them.
  await arrival(LOG);
});
await section("ping", () => client.ping());
await section("an unknown method", () => client.request({ method: "demo/unknown" }, types.ResultSchema));
await useTools();
await useTask();
await usePrompts();
await useResources();
await section("changed roots", async () => {
  roots.push({ uri: "file:///projects/second" });
  await client.sendRootsListChanged();
  await arrival(LOG);
  await call("get-roots-list");
});
await useLogging();
console.log(JSON.stringify(sections));
taskStore.cleanup();
await client.close();
