"""`select`: a JMESPath expression, evaluated within limits of time and memory."""

import re
import time
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathTypeError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from ..wire.codec import encode
from ..wire.errors import ToolError

MAX_SECONDS = 5
# What an expression may build: so many times its input, and so many bytes more.
MAX_GROWTH, SPARE_BYTES = 4, 1_000_000
EXAMPLES = (
    "Put text in 'single quotes', and `true`, `false` and numbers in backticks. "
    "For a list, write length(@), [?state=='open' && size>`5`].{id: id, title: title} or "
    "reverse(sort_by(@, &size))[:10]. For a list in an object, begin with its key: "
    "length(items). Text is a list of lines: [?contains(@, 'word')]."
)
# JMESPath reads this as the name of a field, so the filter could quietly match nothing.
MISQUOTED = re.compile(r'[=!<>]=\s*"|[<>]\s*"')
LITERAL = re.compile(r"'[^']*'|`[^`]*`")
KINDS = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
# For a value that they do not fit, JMESPath has these give null or false.
STEPS = {"field", "index", "slice", "comparator"}


def check_expression(expression: str) -> None:
    """Raise ToolError for an expression that is wrong whatever the data, before the tool runs."""
    if MISQUOTED.search(LITERAL.sub("''", expression)):
        raise ToolError(f"select compares with the name of a field. {EXAMPLES}")
    try:
        jmespath.compile(expression)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"select is not valid JMESPath: {error}\n{EXAMPLES}") from None


def select(expression: str, data: bytes) -> bytes:
    """Return what `expression` gives for the JSON `data`, as JSON, or raise ToolError."""
    value, interpreter = msgspec.json.decode(data), _Interpreter(len(data))
    try:
        found = interpreter.visit(jmespath.compile(expression).parsed, value)
        fault = next(filter(None, interpreter.misfits.values()), "")
        if found is not None and not fault:
            return encode(found)
        fault = "gives null" if found is None else fault
    except JMESPathTypeError as error:
        # The library's message would quote the whole value.
        fault = f"failed: {error.function_name}() takes {error.expected_types}. Filter out the rest"
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        fault = f"failed: {str(error)[:200]}"
    raise ToolError(f"select {fault}. The tool's result is {_shape(value)}. {EXAMPLES}")


def _kind(value: object) -> str:
    return KINDS.get(type(value), "a number")


def _shape(value: object) -> str:
    keys = ", ".join(value)[:200] if isinstance(value, dict) else ""
    return f"an object with the keys {keys}" if keys else _kind(value)


class _Interpreter(TreeInterpreter, Functions):
    """Charges for every copy as it is made, since `[@,@]|[@,@]|...` doubles at each step."""

    def __init__(self, size: int) -> None:
        super().__init__(Options(custom_functions=self))
        self._room = MAX_GROWTH * size + SPARE_BYTES
        self._copying: set[int] = set()
        # By node: why it has fitted no value so far, or "" once it has fitted one.
        self.misfits: dict[int, str] = {}
        self._deadline = time.monotonic() + MAX_SECONDS

    def visit(self, node: Any, given: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise ValueError(f"it takes over {MAX_SECONDS} seconds")
        kind = node["type"]
        if kind in ("multi_select_list", "multi_select_dict"):
            self._copying.update(map(id, node["children"]))
        if kind in STEPS and self.misfits.get(id(node), True):
            self._note_fit(node, given)
        value = super().visit(node, given)
        if kind == "literal" or id(node) in self._copying or node.get("value") == "to_string":
            key = node["value"] if kind == "key_val_pair" else ""
            self._charge(len(key) + len(encode(value)))
        return value

    def _note_fit(self, node: Any, given: Any) -> None:
        """Note whether a step fits a value. One that fits none would pass for "there are none"."""
        kind, children = node["type"], node["children"]
        if kind == "comparator":
            given, other = (self.visit(child, given) for child in children)
            fits = other is None or _kind(given) == _kind(other)
            fault = f"compares {_kind(given)} with {_kind(other)}"
        elif kind == "field":
            # `null` without its backticks is a field too, and gives what was meant.
            fits = node["value"] == "null" or (isinstance(given, dict) and node["value"] in given)
            fault = f"finds no field {node['value'][:50]!r} in {_shape(given)}"
        else:
            fits = isinstance(given, list)
            fault = f"indexes {_kind(given)}. To index what a filter gives, write [?...] | [0]"
        if given is not None:
            self.misfits[id(node)] = "" if fits else fault

    def _charge(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise ValueError("it builds far more data than it is given")

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, parts: list[str]) -> str:
        self._charge(len(separator) * len(parts))
        return separator.join(parts)
