"""A synchronous MCP client that goes through the app's real endpoint, in this process."""

import contextvars
import itertools
import json
import math
import time
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar

from werkzeug.test import Client as WSGIClient

from ..app_state import AppState
from ..http.access import IN_PROCESS_KEY
from ..http.headers import UNREACHABLE, encode_value, mirrored_values
from ..http.servers.default import THREADS_KEY, UNBOUNDED_THREADS
from ..runtime.request_context import local_url
from ..wire import revisions
from ..wire.codec import Json, as_json, drop_none, encode, to_text
from ..wire.errors import INTERNAL_ERROR
from .results import CallResult, ClientResult, PromptResult, ReadResult, RequestFailed
from .script import Answers, Script, User

# A failure in pytest points at the user's test, not into this file.
__tracebackhide__ = True

T = TypeVar("T", bound=ClientResult)

IMPLEMENTATION = {"name": "mcpflask-test-client", "version": "1"}
ACCEPT = "application/json, text/event-stream"
ENVIRON = {"REMOTE_ADDR": "127.0.0.1", THREADS_KEY: UNBOUNDED_THREADS, IN_PROCESS_KEY: True}
ALL_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
# The server is in this process, so a task is polled more often than it suggests.
POLL_SECONDS = (0.005, 0.1)
CANCELLED = {"code": INTERNAL_ERROR, "message": "The task was cancelled."}


class Client:
    """A synchronous MCP client for tests, made by `mcp.test_client()`.

    It posts to the app's real endpoint in this process, so hooks, authentication and schemas all
    take part. A JSON-RPC error raises `RequestFailed`. ::

        result = mcp.test_client(app).call("order", {"item": "tea"}, answers=[{"count": 2}, True])
        assert result.text == "Ordered 2."

    `answers` stands in for the user, and a question with no answer fails the test:

    - `confirm` and `Visit` take `True` or `False`.
    - `Form` takes a dict of its fields, or an instance of its class.
    - Any of those takes `"decline"` or `"cancel"`.
    - `Sample` takes the model's text, and `Roots` a list of URIs.
    """

    capabilities: Json
    """The capabilities that this client declares: at first, every kind of question.

    On a server with tasks, it declares that extension too.
    Change it before the first request to test a host that supports less.
    """

    def __init__(
        self,
        app_state: AppState,
        token: str | None,
        headers: Mapping[str, str],
        protocol_version: str,
        path: str | None,
    ) -> None:
        if path is None and "<" in app_state.path:
            raise TypeError(
                f"The endpoint is at {app_state.path}. Fill that in, and pass it as path=."
            )
        self._path = path or app_state.path
        self._app_state = app_state
        self._http = WSGIClient(app_state.app, use_cookies=False)
        self._version = protocol_version
        self._legacy = protocol_version in revisions.LEGACY
        self._headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **headers}
        self._session: dict[str, str] | None = None
        self._ids = itertools.count(1)
        self.capabilities = as_json(ALL_CAPABILITIES)
        if revisions.TASKS in app_state.catalog.extensions and not self._legacy:
            self.capabilities["extensions"] = {revisions.TASKS: {}}

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, answers: Answers = ()
    ) -> CallResult:
        """Call a tool. Its failure is a result with `is_error`, as a model would see it.

        A task is followed to its end, with its progress and its questions.

        :param name: The tool's name.
        :param arguments: Its arguments. Dataclasses, dates and the like are sent as JSON.
        :param answers: The answers to the handler's questions: a list in their order, a dict by
            each question's key, or a function from a question's params to its answer. `Client`
            lists what answers each kind of question.
        :raises RequestFailed: If the request is refused, as for an unknown tool, or its task fails.
        """
        params = {"name": name, "arguments": arguments or {}}
        return self._run(CallResult(), "tools/call", params, answers)

    def read(self, uri: str, *, answers: Answers = ()) -> ReadResult:
        """Read a resource.

        :param uri: The resource's URI, with a template's variables filled in.
        :param answers: The answers to the handler's questions: a list in their order, a dict by
            each question's key, or a function from a question's params to its answer. `Client`
            lists what answers each kind of question.
        :raises RequestFailed: If there is no such resource, or the read is refused or fails.
        """
        return self._run(ReadResult(), "resources/read", {"uri": uri}, answers)

    def prompt(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, answers: Answers = ()
    ) -> PromptResult:
        """Get a prompt's messages.

        :param name: The prompt's name.
        :param arguments: Its arguments. The protocol takes only strings, so any other value is
            sent as JSON text.
        :param answers: The answers to the handler's questions: a list in their order, a dict by
            each question's key, or a function from a question's params to its answer. `Client`
            lists what answers each kind of question.
        :raises RequestFailed: If there is no such prompt, or the request is refused or fails.
        """
        sent = {key: to_text(value) for key, value in (arguments or {}).items()}
        return self._run(PromptResult(), "prompts/get", {"name": name, "arguments": sent}, answers)

    def tools(self) -> list[Json]:
        """Return the tools that this caller sees, from every page of `tools/list`."""
        return self._list("tools/list", "tools")

    def resources(self) -> list[Json]:
        """Return the resources that this caller sees, from every page of `resources/list`."""
        return self._list("resources/list", "resources")

    def prompts(self) -> list[Json]:
        """Return the prompts that this caller sees, from every page of `prompts/list`."""
        return self._list("prompts/list", "prompts")

    def events(self) -> list[Json]:
        """Return the event types that this caller sees, from every page of `events/list`."""
        return self._list("events/list", "events")

    def subscribe(self, name: str, arguments: Mapping[str, Any] | None = None) -> "Subscription":
        """Subscribe to an event from now on. It polls, so a test needs no receiver and no wait.

        :param name: The event's name.
        :param arguments: The subscription's arguments.
        :raises RequestFailed: If there is no such event, or the subscription is refused.
        """
        return Subscription(self, {"name": name, "arguments": arguments or {}})

    def request(self, method: str, params: Mapping[str, Any] | None = None) -> Json:
        """Send one request and return its result as it came, even if that is `input_required`.

        :param method: The JSON-RPC method, such as `"completion/complete"`.
        :param params: Its params. The client adds the `_meta` that the protocol requires. A key
            in your own `_meta` replaces the client's, and None leaves it out.
        :raises RequestFailed: If the server responds with a JSON-RPC error.
        :raises ValueError: For `subscriptions/listen`, which would never return.
        """
        if method == "subscriptions/listen" and self._app_state.settings.subscriptions:
            raise ValueError("Listening never returns. Test it through mcp.serve_stream.")
        return self._send(method, params or {}, Script((), ClientResult()))

    def _list(self, method: str, field: str) -> list[Json]:
        """Return the entries on every page of a list method, whose results hold them in `field`."""
        pages = [self.request(method)]
        while "nextCursor" in pages[-1]:
            pages.append(self.request(method, {"cursor": pages[-1]["nextCursor"]}))
        return [entry for page in pages for entry in page[field]]

    def _run(self, result: T, method: str, params: Json, answers: Answers) -> T:
        """Send a request, answer its questions from `answers`, and fill in `result`."""
        result.raw = self._complete(method, params, Script(answers, result))
        return result

    def _complete(self, method: str, params: Json, user: User) -> Json:
        """Send a request, repeat it with answers while the server asks, and return its result."""
        result = self._send(method, params, user)
        while "inputRequests" in result:
            responses = user.answer(result["inputRequests"])
            retry = {"requestState": result["requestState"], "inputResponses": responses}
            result = self._send(method, {**params, **retry}, user)
        if result.get("resultType") != "task":
            return result
        task = self._follow_task(result, user)
        if "result" not in task:
            raise RequestFailed(f"{method} {params['name']}", 200, task.get("error", CANCELLED))
        return dict(task["result"])

    def _follow_task(self, task: Json, user: User) -> Json:
        """Poll a task until it ends, and return it. If the user gives up, it is cancelled."""
        named, last = {"taskId": task["taskId"]}, -math.inf
        pause, longest = POLL_SECONDS
        try:
            while task["status"] in ("working", "input_required"):
                if "inputRequests" in task:
                    responses = user.answer(task["inputRequests"])
                    self.request("tasks/update", {**named, "inputResponses": responses})
                time.sleep(pause)
                task, pause = self.request("tasks/get", named), min(1.5 * pause, longest)
                for report in task.get("_meta", {}).get(revisions.TASK_PROGRESS, ()):
                    if report["progress"] > last:
                        last = report["progress"]
                        user.notify(report)
        except BaseException:
            with suppress(Exception):
                self.request("tasks/cancel", named)
            raise
        return task

    def _send(self, method: str, params: Mapping[str, Any], user: User) -> Json:
        """Send one request and return its result. What comes before that goes to `user`."""
        if self._legacy and self._session is None and method != "initialize":
            self._initialize()
        id = next(self._ids)
        meta: Json = {"progressToken": id}
        if not self._legacy:
            meta |= {revisions.VERSION: self._version, revisions.CAPABILITIES: self.capabilities}
            meta |= {revisions.CLIENT_INFO: IMPLEMENTATION, revisions.LOG_LEVEL: "debug"}
        params = as_json({**params, "_meta": drop_none({**meta, **params.get("_meta", {})})})
        final: Json | Exception = AssertionError(f"{method} got no reply.")
        with closing(self._post({"id": id, "method": method, "params": params})) as messages:
            for status, message in messages:
                if "error" in message:
                    label = f"{method} {self._name(method, params) or ''}".strip()
                    final = RequestFailed(label, status, message["error"])
                elif "result" in message:
                    final = message["result"]
                elif "id" in message:
                    # A 2025 server asks on the stream, under an id that begins with the key.
                    key = message["id"].rpartition(":")[0]
                    response = user.answer({key: message})[key]
                    self._send_one_way({"id": message["id"], "result": response})
                elif message["method"] in ("notifications/progress", "notifications/message"):
                    user.notify(message["params"])
        if isinstance(final, Exception):
            raise final
        return final

    def _initialize(self) -> None:
        """Do the handshake that a 2025 revision opens with."""
        params = {
            "protocolVersion": self._version,
            "capabilities": self.capabilities,
            "clientInfo": IMPLEMENTATION,
        }
        self._version = self.request("initialize", params)["protocolVersion"]
        self._send_one_way({"method": "notifications/initialized"})

    def _send_one_way(self, message: Json) -> None:
        """Send a notification or an answer, to which only a refusal has a response.

        An answer that is refused must fail the test, which would otherwise wait for ever.
        """
        for status, response in list(self._post(message)):
            raise RequestFailed(message.get("method", "The answer"), status, response["error"])

    def _name(self, method: str, params: Json) -> Any:
        """Return the name or the URI of a request's handler, or None if its method has none."""
        return params.get(self._app_state.catalog.find_method(method).name_field or "")

    def _protocol_headers(self, message: Json) -> dict[str, str]:
        """Return the headers that mirror `message`, or a 2025 client's session id."""
        if self._legacy:
            return self._session or {}
        method, params = message["method"], message["params"]
        values = {"Mcp-Name": self._name(method, params)}
        if method == "tools/call" and (tool := self._app_state.tools.get(str(values["Mcp-Name"]))):
            values.update(mirrored_values(tool.mirrors, params.get("arguments") or {}))
        sent = {k: encode_value(v) for k, v in values.items() if v not in (None, UNREACHABLE)}
        return {"Mcp-Method": method, **sent}

    def _post(self, message: Json) -> Generator[tuple[int, Json], None, None]:
        """Post a message, and yield each one that comes back, with the HTTP status.

        The request has a context to itself, or it would share `g` with the test and the next.
        """
        run = contextvars.Context().run
        # A view that cannot be served raises here, where a client would get "Internal error".
        run(getattr, self._app_state, "tools")
        headers = {"Accept": ACCEPT, "MCP-Protocol-Version": self._version}
        headers |= {**self._protocol_headers(message), **self._headers}
        response = run(
            self._http.post,
            self._path,
            base_url=local_url(self._app_state),
            data=encode({"jsonrpc": "2.0", **message}),
            content_type="application/json",
            headers=list({name.lower(): value for name, value in headers.items()}.items()),
            environ_base=ENVIRON,
        )
        try:
            if "Mcp-Session-Id" in response.headers:
                self._session = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
            if response.mimetype != "text/event-stream":
                body = run(response.get_data)
                if response.is_json and b'"jsonrpc"' in body:
                    yield response.status_code, json.loads(body)
                elif response.status_code != 202:
                    # Only WSGI middleware can answer for the endpoint like this.
                    raise AssertionError(f"The app gave no MCP reply: {response.status} {body!r}")
                return
            chunks, rest = response.iter_encoded(), b""
            while (chunk := run(next, chunks, None)) is not None:
                *lines, rest = (rest + chunk).split(b"\n")
                data = (line[5:] for line in lines if line.startswith(b"data:"))
                yield from ((response.status_code, json.loads(one)) for one in data)
        finally:
            run(response.close)


class Subscription:
    """What `Client.subscribe` returns."""

    def __init__(self, client: Client, params: Json) -> None:
        self._client, self._params = client, params
        self.read()

    def read(self) -> list[Json]:
        """Return the payloads of the events since the last read, as this caller gets them.

        :raises RequestFailed: If the caller has lost access, or the event's function raises.
        """
        params, payloads = self._params, []
        while True:
            page = self._client.request("events/poll", params)
            if error := page.get("_meta", {}).get(revisions.EVENT_ERROR):
                raise RequestFailed(f"events/poll {params['name']}", 200, error)
            params = {**params, "cursor": page["cursor"]}
            payloads += [event["data"] for event in page["events"]]
            if not page["hasMore"]:
                self._params = params
                return payloads
