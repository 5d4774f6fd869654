"""From pydantic's JSON Schema to one that keeps to our rules for hosts.

pydantic puts each class in `$defs`, titles everything, and uses `oneOf`, `const` and formats of
its own. Here classes are written in place, and values are published as for any other shape.
"""

import re
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ...wire.codec import Json
from ..docstrings import read_class_docstring
from ..hints.pydantic_hints import package_of
from ..interface import InputRules
from ..json_schema import formats
from ..json_schema.building import COMPLETE, MASK, OURS, SchemaBuilder, any_of, choices, fixed_array
from ..json_schema.nulls import NO_DEFAULT, UNSHOWN, optional
from ..json_schema.walk import follow, rewrite
from ..markers import is_constraint, meta_keywords

# The author's validator sees the value first, so it may be of any kind.
ANY_KIND = OURS + "any-kind"
# The other keys under which a model takes a property.
ALIASES = OURS + "aliases"
# The model says `extra="ignore"` itself.
IGNORES = OURS + "ignores"
# Whether the property's default is None. It is missing where there is no default.
DEFAULT_IS_NONE = OURS + "default-is-none"

# What replaces each format that is pydantic's own, or that promises more than pydantic writes.
FORMATS: dict[str, Json] = {
    "time": formats.TIME,
    "duration": formats.DURATION,
    "base64": {"contentEncoding": "base64"},
    **{f"uuid{version}": formats.UUID_TEXT for version in range(1, 9)},
    **{name: {} for name in ("binary", "base64url", "password", "name-email", "multi-host-uri")},
    **{name: {} for name in ("path", "file-path", "directory-path", "json-string")},
    **{name: {} for name in ("ipvanyaddress", "ipvanyinterface", "ipvanynetwork")},
    **{f"ipv{version}{kind}": {} for version in (4, 6) for kind in ("interface", "network")},
}


class _Generator(GenerateJsonSchema):
    """pydantic's generator, which also notes what only the core schema knows."""

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def emit_warning(self, kind: Any, detail: str) -> None:
        """Say nothing of a default that has no JSON form, which is only left unpublished."""

    def decimal_schema(self, schema: Any) -> Json:
        return dict(formats.DECIMAL)

    def datetime_schema(self, schema: Any) -> Json:
        found = super().datetime_schema(schema)
        zone = schema.get("tz_constraint")
        if found.get("type") != "string" or zone not in (None, "naive"):
            return found
        if zone == "naive":
            return dict(formats.LOCAL_DATE_TIME)
        return found if self.mode == "validation" else dict(formats.ANY_DATE_TIME)

    def default_schema(self, schema: Any) -> Json:
        found = super().default_schema(schema)
        is_none = "default" in schema and schema["default"] is None
        return {**found, DEFAULT_IS_NONE: is_none} if self.mode == "validation" else found

    def ser_schema(self, schema: Any) -> Json | None:
        found = super().ser_schema(schema)
        # pydantic would publish the field's own type, which the function need not return.
        is_authors = "function" in schema and package_of(schema["function"]) != "pydantic"
        return {} if found is None and is_authors else found

    def function_before_schema(self, schema: Any) -> Json:
        return self._hooked(super().function_before_schema(schema), schema)

    def function_wrap_schema(self, schema: Any) -> Json:
        return self._hooked(super().function_wrap_schema(schema), schema)

    def _hooked(self, found: Json, schema: Any) -> Json:
        is_authors = package_of(schema["function"]["function"]) != "pydantic"
        return {**found, ANY_KIND: True} if self.mode == "validation" and is_authors else found

    def generate_inner(self, schema: Any) -> Json:
        found = super().generate_inner(schema)
        write = schema.get("serialization", {}).get("function")
        if getattr(write, "__name__", "").startswith("_serialize_secret"):
            # What is sent of a secret is a row of stars. A `SecretStr` has the format "password".
            is_read = self.mode == "validation"
            return {**found, "writeOnly": True} if is_read else {"type": "string", MASK: True}
        # An enum is given its title after `enum_schema` has returned.
        if schema["type"] == "enum":
            _described(self.resolve_ref_schema(found), schema["cls"])
        return found

    def typed_dict_schema(self, schema: Any) -> Json:
        found = super().typed_dict_schema(schema)
        return _described(found, schema["cls"]) if "cls" in schema else found

    def dataclass_schema(self, schema: Any) -> Json:
        return self._record(super().dataclass_schema(schema), schema)

    def model_schema(self, schema: Any) -> Json:
        return self._record(super().model_schema(schema), schema)

    def _record(self, found: Json, schema: Any) -> Json:
        cls, config = schema["cls"], schema.get("config", {})
        _, described = read_class_docstring(cls)
        properties = found.get("properties", {})
        for name, field in getattr(cls, "__pydantic_fields__", {}).items():
            keys = field_keys(name, field, self.mode == "validation")
            key = next((key for key in keys if key in properties), None)
            if key is None:
                continue
            member = properties[key]
            for note in field.metadata:
                if is_constraint(note):
                    raise TypeError(
                        f"pydantic would not enforce the Meta of {cls.__name__}.{name}. "
                        "Use Field(...) there"
                    )
                member.update(_without(meta_keywords(note), COMPLETE))
            if name in described:
                member.setdefault("description", described[name])
            by_name = config.get("validate_by_name") or config.get("populate_by_name")
            if aliases := [one for one in keys if one != key and (by_name or one != name)]:
                member[ALIASES] = aliases
        if config.get("extra_fields_behavior") == "ignore":
            found[IGNORES] = True
        return _described(found, cls)


def field_keys(name: str, field: Any, loading: bool) -> list[str]:
    """Return the keys that a field may have in JSON, with its own name last."""
    alias = field.validation_alias if loading else field.serialization_alias
    # An AliasChoices has `choices`, and an AliasPath has `path`.
    listed = [] if alias is None else getattr(alias, "choices", [alias])
    paths = [getattr(one, "path", [one]) for one in listed]
    return [*(path[0] for path in paths if len(path) == 1), name]


def _described(found: Json, cls: type) -> Json:
    """Drop the title that only repeats a class's name, and its docstring's sections."""
    if found.get("title") == cls.__name__:
        del found["title"]
    description, described = read_class_docstring(cls)
    if described:
        found.pop("description", None)
        found.update({"description": description} if description else {})
    return found


class _Converter(SchemaBuilder):
    """Rewrites a generated schema. `rules` is None for a result's."""

    def __init__(self, generated: Json, rules: InputRules | None) -> None:
        super().__init__(rules)
        self._sources = generated.pop("$defs", {})
        # The members of each discriminated union that are references, with the tag's key.
        self._tagged: list[tuple[str, str]] = []
        self.root = self.finish(rewrite(generated, self._convert))
        for reference, key in self._tagged:
            self._require(follow(self.root, reference), key)

    def _convert(self, schema: Json) -> Json:
        """Return the converted form of a schema whose subschemas have been converted."""
        if reference := schema.pop("$ref", None):
            name = reference.rpartition("/")[2]
            target = self.inline(name, name, lambda: rewrite(self._sources[name], self._convert))
            return self._finish_notes({**target, **schema})
        # It may refer to definitions that are no longer there.
        schema.pop("contentSchema", None)
        if "const" in schema or "enum" in schema:
            values = [schema.pop("const")] if "const" in schema else schema["enum"]
            schema = {**choices(values), **_without(schema, "enum", "type")}
        if "oneOf" in schema or "anyOf" in schema:
            members = schema.pop("oneOf", None) or schema.pop("anyOf")
            if discriminator := schema.pop("discriminator", None):
                self._require({"anyOf": members}, discriminator["propertyName"])
            schema = {**any_of(members), **schema}
            if any(ANY_KIND in member for member in members):
                schema[ANY_KIND] = True
        elif schema.get("type") == "object":
            schema = self._object(schema)
        elif schema.get("type") == "array":
            if "prefixItems" in schema and "items" not in schema:
                members = schema.pop("prefixItems")
                schema.update(fixed_array(members, schema.get("minItems", len(members))))
            # pydantic makes a set of a list that has repeats.
            schema = {**_without(schema, "uniqueItems"), "items": schema.get("items", {})}
        return self._finish_notes(schema)

    def _require(self, member: Json, key: str) -> None:
        """Make a tag required, as it is in a discriminated union even if it has a default."""
        if "$ref" in member and (member["$ref"], key) not in self._tagged:
            self._tagged.append((member["$ref"], key))
        for inner in member.get("anyOf", ()):
            self._require(inner, key)
        if key in member.get("properties", ()) and key not in member.get("required", ()):
            member["required"] = [key, *member.get("required", ())]

    def _finish_notes(self, schema: Json) -> Json:
        if not self.loading and schema.get("format") == "password" and "writeOnly" in schema:
            schema = {**_without(schema, "minLength", "maxLength", "writeOnly"), MASK: True}
        if schema.get("default") is None or schema.get("writeOnly"):
            schema.pop("default", None)
        if schema.get("format") in FORMATS:
            schema.update(FORMATS[schema.pop("format")])
        try:
            re.compile(schema.get("pattern", ""))
        except re.error:
            # Such as `\p{L}`. pydantic has an engine of its own, and enforces it.
            del schema["pattern"]
        return schema

    def _object(self, schema: Json) -> Json:
        ignores = schema.pop(IGNORES, False)
        if "properties" not in schema:
            for pattern, values in schema.pop("patternProperties", {}).items():
                keys = self._finish_notes({"type": "string", "pattern": pattern})
                schema.update(additionalProperties=values, propertyNames=keys)
            if "propertyNames" in schema:
                schema["propertyNames"] = {"type": "string", **schema["propertyNames"]}
            others = schema.get("additionalProperties") or True
            return {**schema, "properties": {}, "additionalProperties": others}
        others = schema.pop("additionalProperties", None)
        if self.rules.unknown is None:
            others = others or (False if self.loading and not ignores else None)
        else:
            others = None if self.rules.unknown == "exclude" else False
        if others is not None:
            schema["additionalProperties"] = others
        for key, member in schema["properties"].items():
            is_none = member.pop(DEFAULT_IS_NONE, None)
            if self.loading and key not in schema.get("required", ()):
                default = {None: NO_DEFAULT, True: None, False: UNSHOWN}[is_none]
                schema["properties"][key] = optional(member, default, self.rules)
        return schema


def _without(schema: Json, *keywords: str) -> Json:
    return {key: value for key, value in schema.items() if key not in keywords}


def with_aliases(schema: Json) -> Json:
    """Give an object a property for each alias. Only pydantic can tell if one is missing."""
    for key, member in list(schema.get("properties", {}).items()):
        if aliases := member.get(ALIASES):
            schema["properties"].update(dict.fromkeys(aliases, member))
            schema["required"] = [one for one in schema.get("required", ()) if one != key]
    return schema


def marked_schema(adapter: TypeAdapter[Any], rules: InputRules | None) -> Json:
    """Return the schema of what pydantic loads or, if `rules` is None, of what it writes."""
    mode: Any = "validation" if rules else "serialization"
    return _Converter(adapter.json_schema(mode=mode, schema_generator=_Generator), rules).root
