"""How to get each API library's declarations as OpenAPI, with its own document left as it is."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from importlib import import_module
from itertools import count
from typing import Any

from flask import Flask, current_app, request
from werkzeug.routing import Rule

from ...flask_compat import endpoint_rules, get_app
from ...wire.codec import Json
from ..shapes import request_fields
from .documents import TEXTS, Document, Operation, load_document, read_text
from .schemas import required_keys, resolve

# A parameter's "in", by its location in webargs, where that is another word.
LOCATIONS = {"querystring": "query", "view_args": "path", "headers": "header"}
LOCATIONS |= dict.fromkeys(("form", "files"), "formData")
# The types of a Flask-RESTX parser's argument that its document calls strings.
JSON_TYPES = ((dict, "object"), (list, "array"))
SECRET = re.compile("pass|secret|token", re.IGNORECASE)


def find_operation(app: Flask, rule: Rule, method: str, openapi: Any) -> Operation | None:
    """Return what `openapi=` or a library declares of a route. Raise ValueError if one fails."""
    given = given_document(app, openapi)
    if operation := given and given.find(rule, method):
        return operation
    try:
        for read in (_read_smorest, _read_restx, _read_decorators, _read_documents):
            if operation := read(app, rule, method):
                return operation
    # Each library has errors of its own, and one view must not cost the server its other tools.
    except Exception as error:
        raise ValueError(
            f"Its API library cannot describe {rule.endpoint!r}: {str(error).rstrip('.')}. "
            "Expose it with infer=False, and with query=, json= or form=."
        ) from error
    return None


def view_function(app: Flask, rule: Rule, method: str) -> Any:
    """Return the function that serves a route's method: the view, or the method of its class."""
    view = app.view_functions[rule.endpoint]
    return getattr(getattr(view, "view_class", None), method.lower(), view)


def _keep(app: Flask, source: object, read: Callable[[], Json]) -> Document:
    """Return the document that `read` makes of `source`.

    It is kept until the app gains a view, because a large one takes seconds to make.
    """
    kept: dict[int, tuple[int, Document]] = app.extensions.setdefault("mcpflask.documents", {})
    if id(source) not in kept or kept[id(source)][0] != len(app.view_functions):
        kept[id(source)] = len(app.view_functions), Document(read(), app.url_map.iter_rules())
    return kept[id(source)][1]


def _in_app(app: Flask) -> AbstractContextManager[Any]:
    """Return a context of `app`. The end of a second one could close the caller's session."""
    return nullcontext() if current_app and get_app() is app else app.app_context()


def given_document(app: Flask, source: Any) -> Document | None:
    """Return the document of `MCP(openapi=)`. Raise ValueError if its function gives none."""

    def read() -> Any:
        if not callable(source):
            return source
        # Most documents are made for a request, whose address they name as their server.
        with nullcontext() if request and get_app() is app else app.test_request_context():
            try:
                found = source()
            except Exception as error:
                raise ValueError(f"The function in openapi= failed: {error!r}") from error
        return load_document(found)

    return None if source is None else _keep(app, source, read)


def _read_documents(app: Any, rule: Rule, method: str) -> Operation | None:
    """Read the one document that flask-openapi3, Flask-AppBuilder or flasgger makes of an app."""
    operation = None
    if "flask_openapi3" in sys.modules and hasattr(app, "spec_json"):
        operation = _keep(app, app, lambda: _openapi3_document(app)).find(rule, method)
        operation = operation and replace(operation, complete=True)
    if not operation and (builder := app.extensions.get("appbuilder")):
        operation = _keep(app, builder, lambda: _appbuilder_document(app)).find(rule, method)
    if not operation and "flasgger" in sys.modules and hasattr(app, "swag"):
        operation = _keep(app, app.swag, lambda: _flasgger_document(app)).find(rule, method)
    return operation


def _openapi3_document(app: Any) -> Json:
    """Return flask-openapi3's. A copy of the app makes it, as the app would keep it."""
    twin = copy(app)
    twin.spec_json = None
    return {**twin.api_doc, "servers": None}


def _appbuilder_document(app: Flask) -> Json:
    """Return Flask-AppBuilder's, of every API version. The app need not serve it."""
    manager = import_module("flask_appbuilder.api.manager")
    spec = manager.APISpec("", "", "3.0.2", [manager.MarshmallowPlugin(manager.resolver)])
    with _in_app(app):
        for view in app.extensions["appbuilder"].baseviews:
            if isinstance(view, manager.BaseApi):
                with _skipping(type(view).__name__):
                    view.add_api_spec(spec)
    document: Json = spec.to_dict()
    for operation in (one for item in document["paths"].values() for one in item.values()):
        for parameter in operation.get("parameters") or ():
            # `@rison` reads `q` as one value, however the docstring spells it.
            if parameter.get("name") == "q" and parameter.get("schema", {}).get("type") != "string":
                parameter.setdefault("content", {"application/json": dict(parameter)})
    return document


def _flasgger_document(app: Any) -> Json:
    """Return flasgger's, made rule by rule, so that one bad docstring loses only its own view."""
    swagger, template = copy(app.swag), app.swag.template or {}
    # Its own sanitizer writes HTML. With no template or base path, the paths are the app's rules.
    swagger.sanitizer, swagger.template = str, None
    swagger.config = {key: app.swag.config.get(key) for key in ("openapi", "doc_dir", "prefix_ids")}
    swagger.config["specs"] = [{"endpoint": "all"}]
    document: Json = {"paths": {}}
    shared = ("definitions", "parameters", "components", "securityDefinitions", "consumes")
    for given in (app.swag.config, template):
        _merge(document, {key: given[key] for key in shared if key in given})
        base = given.get("basePath") if isinstance(given.get("basePath"), str) else ""
        _merge(document["paths"], {base + k: one for k, one in given.get("paths", {}).items()})
    with _in_app(app):
        for rule in app.url_map.iter_rules():
            swagger.apispecs, swagger.get_url_mappings = {}, lambda _, rule=rule: [rule]
            with _skipping(rule.endpoint):
                own = swagger.get_apispecs("all")
                # Its paths come from `str(rule)`, which werkzeug 3.2 changes.
                paths: Json = {rule.rule: next(iter(own["paths"].values()), {})}
                _merge(document, {**own, "paths": paths})
    return document


def _merge(target: Json, source: Json) -> None:
    for key, value in source.items():
        if isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


@contextmanager
def _skipping(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        current_app.logger.warning("The OpenAPI of %s cannot be read: %s", name, error)


def _read_smorest(app: Flask, rule: Rule, method: str) -> Operation | None:
    """Read flask-smorest's document."""
    # An `Api` knows only the outermost of nested blueprints.
    apis = app.extensions.get("flask-smorest", {}).get("blp_name_to_api", {})
    api = apis.get(rule.endpoint.partition(".")[0]) if "." in rule.endpoint else None
    if api is None:
        return None
    document = _keep(app, api, lambda: {**api.spec.to_dict(), "servers": None, "basePath": None})
    declared = getattr(view_function(app, rule, method), "_apidoc", {})
    fields: Json = {}
    for one in declared.get("arguments", {}).get("parameters", ()):
        fields |= request_fields(one["schema"])
    # Of a view's routes, only one is documented.
    for one in (rule, *endpoint_rules(app, rule.endpoint)):
        if operation := document.find(one, method):
            return replace(operation, complete=True, fields=fields)
    return None


def _read_decorators(app: Flask, rule: Rule, method: str) -> Operation | None:
    """Read the `_spec` that the decorators of APIFlask and of APIFairy leave on a view.

    Their documents will not do. APIFlask's lacks hidden views, and asking for it runs the app's
    spec processor and may write a file. APIFairy leaves no reference to itself on the app.
    """
    if "apiflask" not in sys.modules and "apifairy" not in sys.modules:
        return None
    view = app.view_functions[rule.endpoint]
    # A class's `decorators` declare on the view. Making APIFlask's document overwrites that with
    # one method's declarations, after it has been copied to each method.
    shared = {} if hasattr(view, "_method_spec") else getattr(view, "_spec", {})
    declared = {**shared, **getattr(view_function(app, rule, method), "_spec", {})}
    if not (declared or isinstance(app, getattr(sys.modules.get("apiflask"), "APIFlask", ()))):
        return None
    operation = _written_texts(view, declared)
    components, parameters = _Components(), list[Json]()
    body, types = declared.get("body"), declared.get("content_type")
    if isinstance(body, tuple):
        body, location, types = body
        types = types or ("multipart/form-data" if location == "form" else "application/json")
    if body is not None:
        media = [types] if isinstance(types, str) else types or ()
        content = {"schema": components.add(body)}
        operation["requestBody"] = {"content": dict.fromkeys(media, content)}
    for schema, location in declared.get("args") or ():
        node = components.add(schema)
        node = resolve(components.document(), node)
        for name, member in node.get("properties", {}).items():
            where = {"name": name, "in": LOCATIONS.get(location, location)}
            parameters.append({**where, "required": name in required_keys(node), "schema": member})
    operation["parameters"] = parameters
    return Operation(components.document(), operation, True, components.fields)


def _written_texts(view: Any, declared: Json) -> Json:
    """Return the summary and the description that the author gave to `@app.doc`."""
    # APIFlask makes up those of a class's methods, and may copy one method's to the others.
    generated = set()
    for name in getattr(view, "_method_spec", ()):
        openapi, method = sys.modules["apiflask.openapi"], getattr(view.view_class, name.lower())
        generated.add(
            openapi.get_path_summary(method, f"{name.title()} {view.view_class.__name__}")
        )
        generated.add(openapi.get_path_description(method))
    # Beside a status code, APIFairy's "description" is that of the response.
    keys = () if "status_code" in declared else TEXTS
    return {key: declared.get(key) for key in keys if declared.get(key) not in generated}


class _Components:
    """The schemas of marshmallow and of pydantic, converted as those libraries convert them."""

    def __init__(self) -> None:
        # Either library has imported these.
        apispec, plugins = sys.modules["apispec"], sys.modules["apispec.ext.marshmallow"]
        numbers = count(1)
        # One class may come twice with different fields, and apispec warns of a name used twice.
        self._plugin = plugins.MarshmallowPlugin(
            lambda schema: f"{plugins.resolver(schema)}{next(numbers)}"
        )
        self._spec = apispec.APISpec("", "", "3.0.3", plugins=[self._plugin])
        if fields := sys.modules.get("apifairy.fields"):
            self._plugin.map_to_openapi_type(fields.FileField, "string", "binary")
        self._models: Json = {}
        self.fields: Json = {}

    def document(self) -> Json:
        return {**self._spec.to_dict(), "models": self._models}

    def add(self, schema: Any) -> Json:
        """Return the OpenAPI schema of `schema`, and keep its fields and what it refers to."""
        self.fields |= request_fields(schema)
        if not hasattr(schema, "model_json_schema"):
            return dict(self._plugin.resolver.resolve_schema_dict(schema))
        # Each keeps its own `$defs`, because two classes may have one name.
        key = str(len(self._models))
        self._models[key] = schema.model_json_schema(ref_template=f"#/models/{key}/$defs/{{model}}")
        return dict(self._models[key])


def _read_restx(app: Flask, rule: Rule, method: str) -> Operation | None:
    """Read one Resource. The whole document needs a request, and is lost to one bad model."""
    view: Any = app.view_functions[rule.endpoint]
    restx = sys.modules.get("flask_restx")
    if not (restx and hasattr(view, "view_class") and (api := _find_api(view, restx.Api))):
        return None
    function = view_function(app, rule, method)
    shared: Any = getattr(view.view_class, "__apidoc__", {})
    if shared is not False:
        shared = restx.utils.merge(shared, _route_doc(api, view.view_class, rule))
    own: Any = getattr(function, "__apidoc__", {})
    docs: Any = [shared, shared and shared.get(method.lower(), {}), own]
    # Hiding it from the document drops what it declares.
    if False in docs:
        return None
    swagger, found = restx.Swagger(api), dict[str, Json]()
    with _in_app(app):
        for doc in docs:
            for expected in doc.get("expect", ()):
                if isinstance(expected, restx.reqparse.RequestParser):
                    found |= {one.name: _restx_parameter(one, swagger) for one in expected.args}
                else:
                    found |= swagger.expected_params({"expect": [expected]})
            for name, one in doc.get("params", {}).items():
                is_variable = name in rule.arguments and name not in found
                found[name] = found.get(name, {}) | one | ({"in": "path"} if is_variable else {})
        parameters = swagger.parameters_for({"params": found})
        definitions = swagger.serialize_definitions()
    places = {one["in"] for one in parameters}
    for one in parameters:
        # A list of `@api.param` repeats its name, as Flask reads one.
        one.setdefault("collectionFormat", "multi")
        if one["in"] == "anywhere":
            one["in"] = _choose_place(one, method, places)
    for model in definitions.values():
        # A `Wildcard` takes any key, and its name is its pattern.
        for name in [name for name in model.get("properties", ()) if "*" in name]:
            model |= model["properties"].pop(name)
    # The document's own summary ends at the first dot, even that of "v1.2".
    description = "\n\n".join(str(doc["description"]) for doc in docs if doc.get("description"))
    texts = {"summary": description and read_text(function.__doc__)[0], "description": description}
    document = {"swagger": "2.0", "definitions": definitions}
    return Operation(document, {**texts, "parameters": parameters})


def _route_doc(api: Any, resource: type, rule: Rule) -> Json:
    """Return the `doc=` of that `@api.route` of a Resource which made `rule`."""
    routes = [one for ns in api.namespaces for one in ns.resources if one.resource is resource]
    docs = {url: one.route_doc for one in routes for url in one.urls if rule.rule.endswith(url)}
    return docs.get(max(docs, key=len, default="")) or {}


def _find_api(view: Any, api_class: type) -> Any:
    """Return the `Api` in the view's closure. Flask-RESTX keeps no list of an app's Apis."""
    while view is not None:
        enclosed = inspect.getclosurevars(view).nonlocals if inspect.isfunction(view) else {}
        if isinstance(api := enclosed.get("self"), api_class):
            return api
        view = getattr(view, "__wrapped__", None)
    return None


def _restx_parameter(argument: Any, swagger: Any) -> Json:
    """Return the parameter for a parser's argument. Its "in" may be "json" or "anywhere"."""
    argument = copy(argument)
    places = [argument.location] if isinstance(argument.location, str) else list(argument.location)
    usable = ("json", "get_json", "args", "values", "form", "files", "headers")
    argument.location = next((one for one in usable if one in places), None)
    if argument.location is None:
        return {"in": "cookie"}
    parameter: Json = argument.__schema__
    value = parameter.get("items", parameter)
    if "enum" in parameter:
        value["enum"] = list(parameter.pop("enum"))
    if argument.type is bool:
        # It is read with `bool(text)`.
        parameter["x-false"] = ""
    if hasattr(argument.type, "__apidoc__"):
        value.update(swagger.serialize_schema(argument.type))
    elif "values" in places or ("args" in places and "json" in places):
        return {**parameter, "in": "anywhere", "x-json": "json" in places}
    elif argument.location not in ("json", "get_json"):
        return parameter
    value.update(("type", kind) for python, kind in JSON_TYPES if argument.type is python)
    return {**parameter, "in": "json"}


def _choose_place(parameter: Json, method: str, places: set[str]) -> str:
    """Return where to send an argument that the parser takes from the query or the body.

    A write has it in the body, because a URL is logged. A model's body is left to the model, since
    the view may pass `api.payload` on whole.
    """
    if method == "GET" or ("body" in places and not SECRET.search(parameter["name"])):
        return "query"
    if "formData" in places or (places.isdisjoint({"json", "body"}) and not parameter["x-json"]):
        return "formData"
    return "json" if parameter["x-json"] else "query"
