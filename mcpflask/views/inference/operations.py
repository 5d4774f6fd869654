"""An OpenAPI operation as the parameters of a view. Of its responses, only headers are read."""

import re
from collections.abc import Sequence
from typing import Any

from flask import Flask
from werkzeug.routing import Rule

from ...schemas.files import file_schema
from ...schemas.interface import InputRules
from ...schemas.json_schema.walk import follow
from ...wire.codec import Json
from ..declaration import Declaration, Parameter, route_parameters
from ..shapes import find_delimiters
from .documents import Operation, read_text
from .libraries import view_function
from .schemas import SchemaConverter, required_keys, resolve, tidy, with_subtypes

# The place of a parameter, by its "in". apispec passes on the webargs locations that OpenAPI lacks.
PLACES = {"query": "query", "header": "header", "formData": "form"}
PLACES |= dict.fromkeys(("body", "json", "json_or_form"), "json")
FORM_TYPES = ("multipart/form-data", "application/x-www-form-urlencoded")
# What joins a list in one value, by its `collectionFormat` in version 2 and by its `style` in 3.
COLLECTION_FORMATS = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|"}
STYLES = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
# The headers that say who is calling or that frame the message. No model sets or sees one.
PRIVATE_HEADER = re.compile(
    r"auth|token|jwt|secret|passw|credential|cookie|session|[cx]srf|signature|forwarded|real-ip"
    r"|(api|app|access|private|subscription|^x)[-_]?key|\b(user|username|role|remote)\b"
    r"|^(host|accept|content-(type|length|encoding))$",
    re.IGNORECASE,
)


def declare(
    app: Flask, routes: Sequence[Rule], method: str, rules: InputRules, operation: Operation | None
) -> Declaration:
    """Return what a view's routes and docstring declare, and its operation if it has one."""
    view = app.view_functions[routes[0].endpoint]
    description, texts = read_text(view_function(app, routes[0], method).__doc__ or view.__doc__)
    declared = Declaration()
    if operation is not None:
        reader = _OperationReader(operation, rules)
        declared = reader.read()
        # A library takes these from the docstring, with its `:param:` lines.
        summary, in_summary = read_text(operation.text)
        description, texts = summary or description, reader.variables | in_summary | texts
    declared.description = description
    declared.parameters[:0] = route_parameters(routes, texts)
    return declared


def _essence(media: str) -> str:
    return str(media).partition(";")[0].strip().lower()


def _is_json(media: str) -> bool:
    return _essence(media).endswith(("/json", "+json"))


class _OperationReader:
    """Reads the parameters of one operation, with the fields of its body among them."""

    def __init__(self, operation: Operation, rules: InputRules) -> None:
        self._operation, self._document, self._rules = operation, operation.document, rules
        self._converter = SchemaConverter(operation.document, rules)
        self._is_version_2 = "swagger" in operation.document
        # A document calls each of webargs' delimiters a comma, and has none for a body's field.
        self._delimiters = find_delimiters(operation.fields)
        self._declared = Declaration()
        self._parameters: dict[tuple[str, str], Parameter] = {}
        # The description of each of the route's variables, once it has read them.
        self.variables: dict[str, str] = {}

    def read(self) -> Declaration:
        """Return what the operation declares."""
        operation, declared = self._operation.declared, self._declared
        body = resolve(self._document, operation.get("requestBody"))
        credentials = self._credentials()
        for one in map(tidy, operation.get("parameters", ())):
            place, name = PLACES.get(one.get("in", "")), str(one.get("name") or "")
            if one.get("in") == "path" and one.get("description"):
                self.variables[name] = str(one["description"])
            elif one.get("in") == "body" and (self._is_version_2 or not name):
                types = operation.get("consumes") or tidy(self._document).get("consumes", ())
                types = [str(media) for media in types if media not in FORM_TYPES]
                body = {**one, "content": dict.fromkeys(types or ["application/json"], one)}
            elif place == "header" and (not one.get("required") or PRIVATE_HEADER.search(name)):
                continue
            elif place and name and (one["in"], name.lower()) not in credentials:
                self._add_parameter(name, place, one)
        if body.get("content"):
            self._add_body(body)
        for status, response in operation.get("responses", {}).items():
            if str(status).startswith("2"):
                names = map(str, resolve(self._document, response).get("headers", ()))
                declared.response_headers += [
                    one for one in names if not PRIVATE_HEADER.search(one)
                ]
        declared.parameters = list(self._parameters.values())
        declared.keywords = self._converter.finish(declared.keywords)
        return declared

    def _credentials(self) -> set[tuple[str, str]]:
        home = "#/securityDefinitions" if self._is_version_2 else "#/components/securitySchemes"
        found = tidy(follow(self._document, home)).values()
        schemes = [resolve(self._document, one) for one in found]
        return {(one.get("in", ""), str(one.get("name")).lower()) for one in schemes}

    def _add_parameter(self, name: str, place: str, declared: Json) -> None:
        """Add a Parameter Object, or a field of the body that is written as one."""
        content = tidy(next(iter(declared.get("content", {}).values()), declared))
        # Version 2 has a parameter's schema in the parameter itself.
        node = tidy(content.get("schema", content)) | _corrections(self._operation.fields.get(name))
        whole = resolve(self._document, node)
        parameter = Parameter(name, place, {}, declared.get("required") is True)
        if place == "form" and (upload := _upload_schema(whole, self._rules)):
            parameter.schema = upload
            declared = whole | declared
        else:
            parameter.schema = self._converter.convert(node)
            parameter.style, delimiter = self._style(place, declared, whole)
            parameter.delimiter = self._delimiters.get(name, delimiter)
            parameter.false = declared.get("x-false", "false")
        if declared.get("description"):
            parameter.schema["description"] = str(declared["description"])
        self._parameters[place, name] = parameter

    def _style(self, place: str, declared: Json, node: Json) -> tuple[Any, str | None]:
        if any(map(_is_json, declared.get("content", ()))):
            return "json", None
        members = [node, *(resolve(self._document, one) for one in node.get("anyOf", ()))]
        is_object = any(one.get("type") == "object" or "properties" in one for one in members)
        if self._is_version_2 or "collectionFormat" in declared:
            # A form's or a JSON body's list has no delimiter unless it names one.
            implied = "csv" if "items" in declared and place != "json" else ""
            return None, COLLECTION_FORMATS.get(declared.get("collectionFormat", implied))
        style = declared.get("style", "simple" if place == "header" else "form")
        if style == "deepObject":
            return style, None
        delimiter = None if declared.get("explode", style == "form") else STYLES.get(style)
        # With no style of its own, an object in a form is JSON.
        is_spread = is_object and (place == "query" or "style" in declared)
        return "form" if is_spread else None, delimiter

    def _add_body(self, body: Json) -> None:
        """Add the fields of the body in its plainest media type, or else the argument `body`."""
        content = {str(media): tidy(one) for media, one in body["content"].items()}
        forms = [one for one in content if _essence(one) in FORM_TYPES]
        media = min(content, key=lambda one: (not _is_json(one), one not in forms, len(one)))
        node = content[media].get("schema", {})
        whole = with_subtypes(self._document, resolve(self._document, node))
        if media in forms:
            return self._add_fields("form", whole, content[media].get("encoding", {}))
        if media == "*/*" and whole.get("type", "object") != "string":
            media = "application/json"
        self._declared.media_type = media if _is_json(media) or len(content) == 1 else "*/*"
        if not _is_json(media):
            schema = file_schema(self._rules)
            schema["description"] = f"The content, as {' or '.join(content)}."
        elif "properties" in whole:
            return self._add_fields("json", whole, {})
        else:
            schema = self._converter.convert(node)
        if body.get("description"):
            schema.setdefault("description", str(body["description"]))
        parameter = Parameter("body", "body", schema, body.get("required", True))
        parameter.delimiter = self._delimiters if "items" in whole else None
        self._parameters["body", ""] = parameter

    def _add_fields(self, place: str, whole: Json, encodings: Json) -> None:
        required = required_keys(whole)
        for name, node in self._converter.writable(whole).items():
            field = {**tidy(encodings.get(name)), "schema": node, "required": name in required}
            self._add_parameter(name, place, field)
        if others := self._converter.others(whole):
            self._declared.others, self._declared.keywords = place, {"additionalProperties": others}


def _corrections(field: Any) -> Json:
    """Return the keywords that replace those which apispec misstates of a marshmallow field.

    A format or a pattern is enforced, so a wrong one would refuse what the view takes.
    """
    if "%" in (layout := str(getattr(field, "format", ""))):
        text = f"{field.metadata.get('description', '')} Written as {layout}."
        return {"format": None, "description": text.lstrip()}
    patterns = [one.regex for one in getattr(field, "validators", ()) if hasattr(one, "regex")]
    has_flags = any(getattr(one, "flags", 0) & ~re.UNICODE for one in patterns)
    is_wrong = has_flags or getattr(field, "relative", False)
    return {"format": None, "pattern": None} if is_wrong else {}


def _upload_schema(node: Json, rules: InputRules) -> Json | None:
    """Return the schema to publish for a file or a list of files, or None for any other field."""
    # OpenAPI 3.1 gives a file a media type, and has no format for it.
    media = node.get("contentMediaType")
    is_binary = media and not (_is_json(media) or "contentEncoding" in node)
    if node.get("type") == "file" or node.get("format") == "binary" or is_binary:
        return file_schema(rules)
    if "items" in node and (items := _upload_schema(tidy(node["items"]), rules)):
        return {"type": "array", "items": items}
    members = (_upload_schema(tidy(one), rules) for one in node.get("anyOf", ()))
    return next(filter(None, members), None)
