"""An OpenAPI document of version 2, 3.0 or 3.1, and which of its operations each route is."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from werkzeug.routing import Rule

from ...extras import require
from ...schemas.docstrings import read_docstring
from ...wire.codec import Json
from .schemas import resolve, tidy

# A variable of a Flask rule, or of an OpenAPI path.
VARIABLE = re.compile(r"<(?:[^<>]*:)?(\w+)>|\{([^{}]*)\}")
# After this line a docstring is YAML, or a note for the app's developers.
DOCSTRING_END = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
# What YAML 1.2, which OpenAPI asks for, does not read as a string.
SCALAR = re.compile(r"(~|null|true|false|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?|)$", re.IGNORECASE)
TEXTS = ("summary", "description")
Segments = tuple[str, ...]


@dataclass(frozen=True)
class Operation:
    """What is declared of one method of one route."""

    # The document that references point into, and the Operation Object.
    document: Json
    declared: Json
    # Whether the library parses the request by this declaration, so that nothing is missing.
    complete: bool = False
    # The marshmallow fields that it parses with, by name. They say what OpenAPI cannot.
    fields: Json = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The summary and the description, or only the longer if it begins with the other."""
        summary, rest = (str(self.declared.get(key) or "").strip() for key in TEXTS)
        shorter, longer = sorted((summary, rest), key=len)
        return longer if longer.startswith(shorter.rstrip(".")) else f"{summary}\n\n{rest}"


def read_text(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    """Return the description in a view's docstring, and that of each parameter by name."""
    return read_docstring(DOCSTRING_END.split(docstring or "")[0])


def load_document(source: Any) -> Json:
    """Return the document in a dict or a file. Raise ValueError if there is none."""
    name = "openapi="
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        name = f"The OpenAPI file {str(path)!r}"
        if is_yaml := path.suffix.lower() != ".json":
            require("yaml", name)
        try:
            # Given bytes, both parsers follow a byte order mark.
            source = (_load_yaml if is_yaml else json.loads)(path.read_bytes())
        except (OSError, RecursionError, ValueError) as error:
            raise ValueError(f"{name} cannot be read: {error}") from None
    if not (isinstance(source, Mapping) and isinstance(source.get("paths"), Mapping)):
        raise ValueError(f"{name} gives no OpenAPI document, which is an object with 'paths'.")
    return dict(source)


def _load_yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """PyYAML's own reads YAML 1.1, where `on`, `12:30`, `007` and a date are not strings."""

    Loader.yaml_implicit_resolvers = {
        None: [("scalar", SCALAR), ("tag:yaml.org,2002:merge", re.compile("<<$"))]
    }
    Loader.add_constructor(
        "scalar", lambda _, node: json.loads(node.value.lower().strip("~") or "null")
    )
    try:
        # This makes each key a string, and refuses an anchor that contains itself.
        return json.loads(json.dumps(yaml.load(data, Loader), default=str))
    except yaml.YAMLError as error:
        raise ValueError(error) from None


class Document:
    """A document whose paths are joined to an app's rules, whatever their variables are called."""

    def __init__(self, document: Json, rules: Iterable[Rule]) -> None:
        self._document = document
        paths = {str(path): resolve(document, item) for path, item in document["paths"].items()}
        routed = {_segments(rule.rule) for rule in rules}
        self._items: dict[Segments, list[tuple[str, Json]]] = {}
        for path, item in paths.items():
            for prefix in _server_prefixes(document, item):
                self._items.setdefault(prefix + _segments(path), []).append((path, item))
        votes = _find_mounts([_segments(path) for path in paths], routed)
        if max(votes.values(), default=0) > len(routed.intersection(self._items)):
            dropped, prefix = min(votes, key=lambda one: (-votes[one], one[0], len(one[1]), one))
            self._items = {}
            for path, item in paths.items():
                self._items.setdefault(prefix + _segments(path)[dropped:], []).append((path, item))

    def find(self, rule: Rule, method: str) -> Operation | None:
        """Return the operation of a route's method, with the parameters of its path."""
        items = dict(self._items.get(_segments(rule.rule), ()))
        if not (found := [path for path in items if method.lower() in items[path]]):
            return None
        # `/users/<int:id>` and `/users/<name>` have one shape, and so have `/users` and `/users/`.
        own, slash = variables_of(rule.rule), rule.rule.endswith("/")
        path = max(found, key=lambda one: (variables_of(one) == own, one.endswith("/") == slash))
        item = items[path]
        operation = resolve(self._document, item[method.lower()])
        names = dict(zip(variables_of(path)[::-1], own[::-1], strict=False))
        parameters = {}
        for node in [*item.get("parameters", ()), *operation.get("parameters", ())]:
            one = resolve(self._document, node)
            if one.get("in") == "path":
                one["name"] = names.get(one.get("name", ""))
            # flasgger gives a view's one docstring to its GET as well as to its POST.
            if (method, one.get("in")) != ("GET", "formData"):
                parameters[one.get("in"), one.get("name")] = one
        texts = {key: item.get(key) for key in TEXTS}
        declared = {**texts, **operation, "parameters": list(parameters.values())}
        return Operation(self._document, declared)


def variables_of(path: str) -> list[str]:
    """Return the names of the variables in a rule or a path, in order."""
    return [in_rule or in_path for in_rule, in_path in VARIABLE.findall(path)]


def _segments(path: str) -> Segments:
    return tuple(filter(None, VARIABLE.sub("{}", path).split("/")))


def _server_prefixes(document: Json, item: Json) -> set[Segments]:
    prefixes = set()
    for node in item.get("servers") or tidy(document).get("servers") or [{}]:
        server = resolve(document, node)
        url = str(server.get("url") or document.get("basePath") or "")
        for name, variable in server.get("variables", {}).items():
            url = url.replace(f"{{{name}}}", str(tidy(variable).get("default", "")))
        prefixes.add(_segments(re.sub("^[^/]*//[^/]*", "", url)))
    return prefixes


def _find_mounts(paths: list[Segments], routed: set[Segments]) -> Counter[tuple[int, Segments]]:
    """Count the rules that join if so many segments of each path give way to some prefix.

    A proxy or a dispatcher makes the document's address differ from the app's own. One answer
    holds for the whole document, so that `/admin/users` is not taken for its `/users`.
    """
    votes: Counter[tuple[int, Segments]] = Counter()
    for dropped in range(max(map(len, paths), default=0)):
        if len({path[:dropped] for path in paths}) > 1:
            break
        tails = {path[dropped:] for path in paths}
        for rule in routed:
            votes.update((dropped, rule[:cut]) for cut in range(len(rule)) if rule[cut:] in tails)
    return votes
