// Use a server through the TypeScript client, and print what was seen as JSON.
// Arguments: the mode ("auto" or "legacy"), and then a URL or a command.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, target, ...args] = process.argv.slice(2);
const questions = [];
const progress = [];

const client = new Client(
  { name: "tests", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
);
client.setRequestHandler("elicitation/create", (request) => {
  questions.push(request.params.message);
  return { action: "accept", content: { name: "Zoë", color: "green" } };
});
await client.connect(
  target.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args, env: process.env }),
);

const call = (name, values, options) => client.callTool({ name, arguments: values }, options);
const onprogress = (event) => progress.push([event.progress, event.total]);
const seen = {
  revision: client.getNegotiatedProtocolVersion(),
  tools: await client.listTools(),
  resources: await client.listResources(),
  prompts: await client.listPrompts(),
  called: await call("test_header_parameter", { region: "Zürich" }),
  data: await call("test_list_result"),
  failed: await call("test_error_handling"),
  read: await client.readResource({ uri: "test://template/7/data" }),
  prompt: await client.getPrompt({ name: "test_simple_prompt" }),
  streamed: await call("test_tool_with_progress", {}, { onprogress }),
  answered: await call("test_input_required_result_multi_round"),
};
await client.close();
console.log(JSON.stringify({ ...seen, questions, progress }));
