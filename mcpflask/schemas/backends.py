"""The table of schema back ends, and the way from a declaration to its Input or Output.

A new back end is a module and a row of `BACKENDS`. Its library is imported only by a server that
uses it: whoever declares a shape with a library has imported it, so `sys.modules` is enough to
recognise one. The hints back end is handed `find_backend`, so no back end imports this table.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import PurePath
from typing import Any, get_origin

from ..extras import require
from ..wire.codec import Json
from .hints.annotations import (
    bound_names,
    check_callable,
    default_maker,
    read_parameter,
    signature_of,
)
from .hints.generics import is_subclass, members_of, split_notes, without_aliases
from .hints.input import class_input, parameters_input
from .hints.output import hint_output
from .hints.pydantic_hints import is_field, is_pydantic
from .interface import (
    DEFAULT_RULES,
    Backend,
    Fault,
    Input,
    InputRules,
    Output,
    ValidationError,
    faults_in_messages,
)
from .json_schema.walk import combined_schemas


def _is_raw(declared: Any) -> bool:
    if not isinstance(declared, Mapping):
        return False
    require("jsonschema", "A raw JSON Schema")
    return True


def _is_marshmallow(declared: Any) -> bool:
    module = sys.modules.get("marshmallow")
    if module is None or not isinstance(declared, (module.Schema, module.schema.SchemaMeta)):
        return False
    # From 3.21 on, `__version__` is deprecated, and no longer among the module's own names.
    if version := vars(module).get("__version__"):
        raise TypeError(
            f"marshmallow {version} is too old to declare a shape. Install marshmallow>=3.21, or "
            "use type hints or a JSON Schema"
        )
    return True


def _is_file(declared: Any) -> bool:
    module = sys.modules.get("werkzeug.datastructures")
    return is_subclass(declared, (PurePath, module.FileStorage) if module else PurePath)


# Each back end's module, and what recognises its declarations without importing its library.
BACKENDS = {
    ".raw": _is_raw,
    ".marshmallow": _is_marshmallow,
    ".pydantic": is_pydantic,
    ".files": _is_file,
}


def find_backend(declared: Any) -> Backend | None:
    """Return the back end that recognises `declared`, or None for a plain type hint."""
    for module, recognises in BACKENDS.items():
        if recognises(declared):
            return import_module(module, __package__)
    return None


def validation_faults(error: BaseException) -> list[Fault] | None:
    """Return the faults in marshmallow's own validation error, or None for any other exception.

    pydantic's is as likely to be about the server's settings, or another service's response, as
    about what the client sent.
    """
    module = sys.modules.get("marshmallow")
    if module is None or not isinstance(error, module.ValidationError):
        return None
    return list(faults_in_messages(error.normalized_messages()))


def input_of(declared: Any, rules: InputRules = DEFAULT_RULES) -> Input:
    """Build the Input for what an author wrote as `input=`."""
    declared = without_aliases(declared)
    if backend := find_backend(declared):
        shape = backend.make_input(declared, rules)
    else:
        shape = class_input(declared, rules, find_backend)
    if shape.schema.get("type") != "object":
        raise TypeError(f"{declared!r} has no named fields. Use a class that has, such as a model.")
    return shape


def output_of(declared: Any) -> Output:
    """Build the Output for what an author wrote as `output=` or as a return annotation."""
    declared = without_aliases(declared)
    backend = find_backend(declared)
    output = backend.make_output(declared) if backend else hint_output(declared, find_backend)
    hints = (split_notes(one)[0] for one in members_of(split_notes(declared)[0]))
    schemas = combined_schemas(output.schema, output.schema or {})
    is_tuple = any(is_subclass(get_origin(one) or one, tuple) for one in hints) or any(
        "prefixItems" in one or one.get("minItems", -1) == one.get("maxItems") for one in schemas
    )
    return replace(output, is_tuple=True) if is_tuple else output


def handler_input(
    function: Callable[..., Any],
    declared: Any,
    rules: InputRules,
    described: Mapping[str, str],
) -> Input:
    """Build a handler's Input from `declared`, or from its own parameters if that is None.

    `described` has the docstring's description of each parameter. Raises TypeError if the
    handler cannot take what `declared` loads.
    """
    signature = signature_of(function)
    check_callable(function, signature)
    if declared is None:
        written = signature.parameters.values()
        parameters = [read_parameter(function, one, described.get(one.name)) for one in written]
        shape = parameters_input(parameters, rules, find_backend)
    else:
        shape = _declared_input(function, signature, without_aliases(declared), rules, described)
    bound = bound_names(function)

    def load(arguments: Json) -> Any:
        loaded = shape.load(arguments)
        # Nothing that `**kwargs` takes may replace what a partial has bound.
        if isinstance(loaded, dict) and (sent := sorted(bound & loaded.keys())):
            raise ValidationError([Fault("is set by the server. Leave it out", (sent[0],))])
        return loaded

    return replace(shape, load=load) if bound else shape


def _declared_input(
    function: Callable[..., Any],
    signature: inspect.Signature,
    declared: Any,
    rules: InputRules,
    described: Mapping[str, str],
) -> Input:
    parameters = signature.parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    # The author's own schema is published unchanged, and may allow keys by omission.
    verbatim = isinstance(declared, Mapping)
    absent_as = {name: None if p.default is p.empty else p.default for name, p in named.items()}
    accepted = None if takes_any else frozenset(named)
    shape = input_of(declared, replace(rules, accepted=accepted, defaults=absent_as))
    defaults = {name: make for name, p in named.items() if (make := default_maker(p.default))}
    needed = {
        name
        for name, p in named.items()
        if p.default is p.empty or (is_field(p.default) and name not in defaults)
    }
    # A decorator may add or take arguments, so only a bare function can be checked.
    bare = not hasattr(function, "__wrapped__")
    if bare and shape.names is not None:
        if not takes_any and (extra := sorted(shape.names - named.keys())):
            raise TypeError(f"input= has the field {extra[0]!r}. Add a parameter of that name.")
        if lacking := sorted(needed - shape.names):
            raise TypeError(f"parameter {lacking[0]!r} is no field of input=. Add it there.")
        generated_open = shape.schema.get("additionalProperties") and not verbatim
        if generated_open and not takes_any:
            raise TypeError("input= includes unknown keys. Add **kwargs, or pass unknown=.")
    elif bare and not (verbatim or _is_marshmallow(declared)) and (len(needed) > 1 or not named):
        raise TypeError(f"input= gives one object, {declared!r}. Take it as the one parameter.")
    for key, member in () if verbatim else shape.schema["properties"].items():
        if description := described.get(shape.renamed.get(key, key)):
            member.setdefault("description", description)
    # An optional field that was left out is None, where the handler has no default for it.
    absent = dict.fromkeys(needed if bare else needed & (shape.names or set()))

    def load(arguments: Json) -> Any:
        loaded = shape.load(arguments)
        if not isinstance(loaded, dict):
            return loaded
        fresh = {name: make() for name, make in defaults.items() if name not in loaded}
        return {**absent, **fresh, **loaded}

    return replace(shape, load=load) if absent or defaults else shape
