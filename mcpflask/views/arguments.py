"""A view's parameters as a tool's flat arguments, and a call's arguments as the view's request.

Every argument reaches the view with its meaning, or is refused here with what to send instead.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from werkzeug.datastructures import MultiDict

from ..schemas.interface import Fault, InputRules, ValidationError
from ..schemas.json_schema.arguments import ArgumentValidator
from ..schemas.json_schema.building import record, without_null
from ..schemas.json_schema.walk import declared_keys, kinds_of
from ..wire.codec import Json, to_text
from .declaration import Declaration, Parameter
from .encoding import join_lists, load_file, read_data_urls, spell
from .reading import WHOLE_QUERY
from .request import ViewRequest
from .shapes import takes_file

# What some host rejects in the name of an argument.
UNPORTABLE = re.compile(r"[^A-Za-z0-9_.-]+")
FREE_FORM = {"description": "Fields to change, and any `button`."}
Path = tuple[str, ...]


class ViewArguments:
    """The schema of an exposed view's arguments, and the way from a call's to their places."""

    def __init__(self, declared: Declaration, method: str, rules: InputRules) -> None:
        self._declared, self._method, self._rules = declared, method, rules
        self._parameters = named = _name_arguments(declared)
        self._files = [name for name, many in named.items() if takes_file(many[0].schema)]
        self._required = [name for name, many in named.items() if any(p.required for p in many)]
        # The arguments that are sent with their default when they are left out.
        self.defaults: Json = {}
        # By its name in `clear`, each field that can be emptied.
        self._nullable: dict[str, Path] = {}
        # The schemas that a call is checked by, which unlike the listed ones keep their nulls.
        self._loading: Json = {}
        listed: Json = {}
        for name, (one, *_) in named.items():
            if one.place in ("json", "form", "body") and name not in self._files:
                self._loading[name] = one.schema
                listed[name] = self._list(one.schema, (name,), name in self._required)
            else:
                # No request can say that a file, or a value in its address or headers, is null.
                listed[name] = self._loading[name] = _not_null(one.schema)
            # A form with no page requires even the fields that may be empty, as `clear` can say.
            if one.place == "form" and "null" in kinds_of(self._loading[name], declared.keywords):
                self._nullable[name] = (name,)
        listed = dict(self._loading) if rules.nulls == "keep" else listed
        for name in declared.free:
            listed[name] = {"type": "object", "additionalProperties": True}
            listed[name] |= FREE_FORM if name == "form" else {}
            self._loading[name] = {"type": ["object", "array"] if name == "json" else "object"}
        self._clear = "clear_fields" if "clear" in listed else "clear"
        if self._nullable and rules.nulls != "keep" and not rules.read_only:
            items = {"type": "string", "enum": list(self._nullable)}
            clear = {"type": "array", "items": items, "description": "The fields to empty."}
            listed[self._clear] = self._loading[self._clear] = clear
        self.schema = self._record(listed, self._required)
        self._enforced = [name for name in self._required if name not in self._nullable]

    def _record(self, properties: Json, required: list[str]) -> Json:
        keywords, unknown = self._declared.keywords, self._rules.unknown
        is_closed = unknown != "exclude" and self._declared.others is None
        is_closed |= unknown == "raise" and not any(declared_keys(keywords, keywords))
        return {**keywords, **record(properties, required, False if is_closed else None)}

    def _list(self, schema: Any, path: Path, required: bool) -> Any:
        """Return a field's schema without the nulls that `clear` stands for. Note those."""
        if not required and "null" in kinds_of(schema, self._declared.keywords):
            self._nullable[".".join(path)] = path
            schema = _not_null(schema)
        if not (isinstance(schema, dict) and "properties" in schema):
            return schema
        inner = {
            key: self._list(member, (*path, key), key in schema.get("required", ()))
            for key, member in schema["properties"].items()
        }
        return {**schema, "properties": inner}

    @cached_property
    def _validate(self) -> ArgumentValidator:
        rules = self._rules
        if rules.nulls == "omit":
            # A read takes null for absent. A write must see it, to refuse it.
            rules = replace(rules, nulls="accept" if rules.read_only else "keep")
        prune = rules.unknown == "exclude"
        return ArgumentValidator(self._record(self._loading, self._enforced), rules, prune=prune)

    def fill(self, request: ViewRequest, sent: Json) -> None:
        """Put the arguments that a client has `sent` in `request`, or raise ValidationError."""
        declared = self._declared
        if self._files:
            sent = {k: read_data_urls(v) if k in self._files else v for k, v in sent.items()}
        # The view loads its data itself, so it is sent as coerced JSON and not as loaded objects.
        arguments, faults = self._validate(sent)
        if not (faults or self._rules.read_only or self._rules.nulls == "keep"):
            faults = self._resolve_nulls(sent, arguments)
        missing = [Fault("is required", (key,)) for key in self._required if key not in arguments]
        if faults or missing:
            raise ValidationError(faults or missing)
        request.arguments = self.defaults | arguments
        fields = {}
        for name, value in request.arguments.items():
            if name in declared.free:
                continue
            known = self._parameters.get(name)
            for one in known or [Parameter(name, declared.others or "json", {}, checked=True)]:
                self._place(request, name, one, value)
                if one.checked:
                    fields[one.name] = value
        if declared.input:
            declared.input.load(fields)
        for place in declared.free:
            if arguments.get(place) is not None:
                self._place_free(request, place, arguments[place])

    def _resolve_nulls(self, sent: Json, arguments: Json) -> list[Fault]:
        """Refuse each null of a write that has two readings, and apply `clear` to `arguments`."""
        cleared = arguments.pop(self._clear, None) or () if self._nullable else ()
        faults = []
        if self._rules.nulls == "omit":
            schema = {"properties": self._loading, "required": self._enforced}
            found = self._refuse_nulls(sent, arguments, schema, ())
            faults = [fault for fault in found if ".".join(map(str, fault.path)) not in cleared]
        for name in cleared:
            *outer, key = self._nullable[name]
            parent: Any = arguments
            for step in outer:
                if not isinstance(parent.get(step), dict):
                    return [Fault(f"has {name!r}, so send {step!r} too", (self._clear,))]
                # The validator's objects may be those that the client sent.
                parent[step] = parent = dict(parent[step])
            if parent.get(key) is not None:
                faults.append(Fault(f"has a value, and is also in {self._clear}", (*outer, key)))
            parent[key] = None
        return faults

    def _refuse_nulls(self, sent: Any, data: Json, schema: Json, path: Path) -> Iterator[Fault]:
        for key, value in (sent if isinstance(sent, dict) else data).items():
            member, name = schema.get("properties", {}).get(key), ".".join((*path, key))
            if isinstance(member, dict) and isinstance(data.get(key), dict):
                yield from self._refuse_nulls(value, data[key], _not_null(member), (*path, key))
            elif member is None or data.get(key) is not None or key in schema.get("required", ()):
                continue
            elif name in self._nullable:
                keep = "Give its value" if name in self._required else "Leave it out"
                advice = f'{keep} to keep it, or send {self._clear}=["{name}"] to empty it'
                yield Fault(f"is null, which could mean two things. {advice}", (*path, key))
            # A POST makes something new, where what cannot be null can only be left out.
            elif self._method != "POST" and (path or key in self._parameters):
                yield Fault("cannot be null. Give it a value, or leave it out", (*path, key))

    def _place_free(self, request: ViewRequest, place: str, members: Any) -> None:
        given = getattr(request, place)
        if given is None and isinstance(members, list):
            return self._place(request, place, Parameter(place, "body", {}), members)
        if isinstance(members, list) or not members.keys().isdisjoint(given or ()):
            raise ValidationError([Fault("may have only fields that no argument gives", (place,))])
        setattr(request, place, given or {})
        for key, value in members.items():
            name = f"{place}.{key}"
            value = False if place == "query" and value == "false" else value
            self._place(request, name, Parameter(key, place, {}), value)
            if place == "query" and name in request.carried:
                # The name is a guess, so the view must read this very key.
                request.carried[name] = [f"args.{key}", WHOLE_QUERY]
                request.flags.setdefault("args", {})

    def _place(self, request: ViewRequest, name: str, parameter: Parameter, value: Any) -> None:
        place, key = parameter.place, parameter.name
        if place == "path":
            request.values |= {} if value is None else {key: value}
            return
        if place == "header":
            text = ",".join(to_text(one) for _, one in spell(parameter, value, name))
            if not text.isprintable():
                raise ValidationError([Fault("is a header, so it must be one line", (name,))])
            request.asked_headers[key] = text
            return
        if place == "query":
            return self._place_in_query(request, name, parameter, value)
        joined = join_lists(value, parameter.delimiter, (name,))
        if place == "body" and name in self._files:
            file = load_file(value, (name,), self._rules)
            request.data = file.read()
            if "*" in (request.content_type or "*"):
                request.content_type = file.content_type
        elif place == "body":
            request.json = joined
        elif place == "json":
            request.json = {**(request.json or {}), key: joined}
        elif value is not None and parameter.style:
            spelled = MultiDict(spell(parameter, value, name)).to_dict(flat=False)
            request.form = {**(request.form or {}), **spelled}
        else:
            joined = "" if value is False and parameter.false == "" else joined
            request.form = {**(request.form or {}), key: joined}
        request.carried.setdefault(name, []).append("form" if place == "form" else "data")

    def _place_in_query(
        self, request: ViewRequest, name: str, parameter: Parameter, value: Any
    ) -> None:
        is_write = not self._rules.read_only
        if value is False and parameter.style != "json":
            schema = parameter.schema
            is_default = isinstance(schema, dict) and schema.get("default") is False
            if parameter.false is not None:
                value = parameter.false
            elif is_default and is_write:
                # The view may test only whether it is there, and its absence means the same.
                return
            else:
                request.flags.setdefault("args", {})[parameter.name] = None if is_default else name
        pairs = spell(parameter, value, name)
        if is_write and (not pairs or (value in ([], {}) and parameter.style != "json")):
            problem = "is empty, which the view would take for no filter at all. Give it a value"
            raise ValidationError([Fault(f"{problem}, or leave it out if you mean that", (name,))])
        for key, one in pairs:
            request.query.setdefault(key, []).append(one)
            request.carried.setdefault(name, []).append("query")


def _name_arguments(declared: Declaration) -> dict[str, list[Parameter]]:
    """Return by each argument's name the parameters that get its value, which is mostly one."""
    named: dict[str, list[Parameter]] = {}
    # A route's variables choose first, and a body's fields before the query's.
    rank = {"path": 0, "query": 2, "header": 3}
    for one in sorted(declared.parameters, key=lambda one: rank.get(one.place, 1)):
        name = UNPORTABLE.sub("_", one.name)
        name = (name if name == one.name else name.strip("_") or one.place)[:56]
        if name in named and _is_same(named[name][0], one):
            named[name].append(one)
            continue
        while name in named or name in declared.free:
            name = f"{one.place if one.place in rank else 'new'}_{name}"
        named[name] = [one]
    order = {id(one): index for index, one in enumerate(declared.parameters)}
    return dict(sorted(named.items(), key=lambda item: order[id(item[1][0])]))


def _is_same(first: Parameter, second: Parameter) -> bool:
    """Whether two parameters of one name must have one value.

    An id in the route is the id that the body requires. But the slug in `/pages/<title>` only says
    which page is meant, and is not its new title.
    """
    if first.place != "path":
        return first.schema is second.schema and first.name == second.name
    return second.required and (first.schema["type"] != "string" or "format" in first.schema)


def _not_null(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    plain = dict(without_null(schema) or schema)
    if isinstance(kinds := plain.get("type"), list) and "null" in kinds and len(kinds) > 1:
        kinds = [kind for kind in kinds if kind != "null"]
        plain["type"] = kinds[0] if len(kinds) == 1 else kinds
    if None in plain.get("enum", ()):
        plain["enum"] = [choice for choice in plain["enum"] if choice is not None]
    return plain
