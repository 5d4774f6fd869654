"""What a view's source shows of the names that it reads, where nothing declares them.

A model guesses at the names in the free objects of `expose_all`. Only this can tell before a write
that one is missing or misspelt.
"""

import inspect
import re
from collections.abc import Collection
from functools import lru_cache
from types import FunctionType
from typing import Any

from flask import Flask

from ..wire.errors import ToolError

NAME = r"""["']([\w.\[\]-]+)["']"""
# A default such as `post.title` keeps the stored value.
NOT_KEPT = r"(?!(?:,|\) or)\s*\w+[.\[])"


@lru_cache(maxsize=256)
def read_source(function: Any, depth: int = 1) -> tuple[str, dict[str, Any]]:
    """Return the source and the named values of `function`, and of the functions that it calls."""
    try:
        function = inspect.unwrap(function)
        source, scope = inspect.getsource(function), inspect.getclosurevars(function)
    except (OSError, TypeError, ValueError):
        return "", {}
    values = {**scope.globals, **scope.nonlocals}
    for called in [one for one in values.values() if depth and type(one) is FunctionType]:
        # The examples in Flask's own docstrings name fields.
        if not str(called.__module__).startswith(("flask.", "werkzeug.")):
            text, named = read_source(called, 0)
            source, values = source + text, named | values
    return source, values


def erasable_fields(view: Any) -> list[str]:
    """Return the fields whose absence `view` takes for a value, as `form.get("body")` does."""
    source, values = read_source(view)
    aliases = re.findall(r"(\w+) = request\.(?:form|values)\b(?![.\[])", source)
    form = rf"\b(?:{'|'.join(['form', 'formdata', 'request.values', *aliases])})"
    names = re.findall(rf"{form}\.get(?:list)?\(\s*{NAME}{NOT_KEPT}", source)
    # A checkbox is only tested for. A field that is read after the test is part of a partial edit.
    tested = re.findall(rf"{NAME} (?:not )?in (?:request\.)?{form}\b", source)
    names += [name for name in tested if name not in re.findall(rf"\[{NAME}\]", source)]
    for variable, listed in re.findall(r"for (\w+) in ([(\[].*?[)\]]|\w+)", source, re.DOTALL):
        if re.search(rf"{form}\.get\({variable}{NOT_KEPT}[,)]", source):
            value = values.get(listed)
            names += re.findall(NAME, str(value) if type(value) in (list, tuple, set) else listed)
    return names


def refuse_misspelt_filter(app: Flask, view: Any, keys: Collection[str]) -> None:
    """Raise if a write's query has a key that the view never names, and lacks one that it reads."""
    source = read_source(view)[0]
    optional = re.findall(rf"request\.args\.get(?:list)?\(\s*{NAME}", source)
    is_known = len(optional) + source.count("request.args[") == source.count("request.args")
    # A hook or a decorator may read a key too.
    others = [hook for hooks in app.before_request_funcs.values() for hook in hooks]
    named = re.findall(NAME, source + "".join(read_source(hook)[0] for hook in others))
    while type(view) is FunctionType and hasattr(view, "__wrapped__"):
        named, view = [*named, *view.__code__.co_consts], view.__wrapped__
    unknown = [key for key in keys if key not in named]
    if is_known and unknown and {*optional} - {*keys}:
        reads = ", ".join(dict.fromkeys(optional))
        raise ToolError(f"Nothing was run: the query takes {reads}, and no {unknown[0]!r}.")
