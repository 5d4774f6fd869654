"""`mcpflask preview`: a host for one tool's view, in the developer's own browser.

The page calls tools as the developer. So its address holds a secret, and a POST must come from the
page itself, which keeps out other sites, other users of the machine and the view's own frame.
"""

import secrets
from importlib.resources import files

import click
from flask import Flask, Response, abort, request

from ..app_state import AppState
from ..apps.pages import make_page
from ..apps.results import VIEW_KEY, render_view
from ..apps.templating import get_environment
from ..registry.entries import Method
from ..runtime.call import Call
from ..wire.codec import Json
from ..wire.errors import INTERNAL_ERROR, ProtocolError
from .client import LocalClient

# What a host passes on from a view to its server.
FORWARDED = ("tools/call", "resources/read")
LOAD_METHOD = "mcpflask/preview"


class Preview:
    """One call of a tool, and the app that shows its view at `path`."""

    def __init__(self, server: AppState, name: str, arguments: Json) -> None:
        with_view = [key for key, tool in server.tools.items() if tool.options.ui]
        if name not in with_view:
            known = f"These have: {', '.join(with_view)}." if with_view else "Give one a ui=."
            raise click.ClickException(f"No tool {name!r} has a view. {known}")
        self._server, self._tool = server, server.tools[name]
        self._params: Json = {"name": name, "arguments": arguments}
        self._client = LocalClient(server)
        # A template is rendered in a request, as its caller, and a method gets such a request.
        server.catalog.add_method(Method(LOAD_METHOD, self._load, counted_by=None))
        # A reload reads each template from disk.
        get_environment(server.app).cache = None
        self.result = self._client.complete("tools/call", self._params)
        self.app = Flask(__name__, static_folder=None)
        self.path = f"/{secrets.token_urlsafe(16)}"
        self.app.get(self.path)(self._show_host)
        self.app.post(self.path)(self._answer_host)

    def _show_host(self) -> Response:
        headers = {"X-Frame-Options": "DENY", "Referrer-Policy": "same-origin"}
        html = (files("mcpflask.apps") / "static" / "preview.html").read_text("utf-8")
        return Response(html, headers=headers)

    def _answer_host(self) -> Json:
        if request.origin != f"http://127.0.0.1:{request.environ['SERVER_PORT']}":
            abort(403)
        message = request.get_json()
        try:
            return {"result": self._answer(message["method"], message.get("params", {}))}
        except (click.ClickException, click.Abort) as error:
            return {"error": {"message": str(error) or "The question was dismissed."}}

    def _answer(self, method: str, params: Json) -> Json:
        if method == "load":
            # A reload must not repeat a write.
            if self._tool.options.read_only:
                self.result = self._client.complete("tools/call", self._params)
            return self._client.complete(LOAD_METHOD, {})
        if method not in FORWARDED:
            raise click.ClickException(f"A host does not pass on {method}.")
        tool = self._server.tools.get(params.get("name", ""))
        if tool and tool.options.visibility == "model":
            raise click.ClickException(f"{tool.name} is visible only to the model.")
        return self._client.complete(method, params)

    def _load(self, call: Call) -> Json:
        """Return the page and the result, with the templates as they are now on disk."""
        ui, result = self._tool.options.ui or "", self.result
        try:
            page = make_page(self._server.app, ui)
            if isinstance(ui, str) and not result.get("isError"):
                view = render_view(call, self._tool, self._params["arguments"], result)
                result = {**result, "_meta": {**result.get("_meta", {}), VIEW_KEY: view}}
        except Exception as error:
            # The developer is the only reader, and wants the cause.
            cause = f"cannot be rendered. {type(error).__name__}: {error}"
            raise ProtocolError(INTERNAL_ERROR, f"{getattr(ui, 'template', ui)} {cause}") from None
        policy = (page.meta or {}).get("ui", {})
        return {**self._params, "html": page.html, "ui": policy, "result": result}
