"""The WTForms instances that a template is given. Each is read while its request lasts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...schemas.interface import Fault
from ...wire.codec import Json
from .responses import plain_text

MAX_CHOICES = 50


class DrawnForm:
    """One instance of a form, and what it found wrong with the request."""

    def __init__(self, form: Any, is_write: bool) -> None:
        self.form, self.faults = form, list(_faults(form, ()))
        # Whether the request had a value for it.
        self.was_sent = any(one.raw_data for one in _leaves(form) if one.type != "CSRFTokenField")
        # What its own widgets draw, for a page that leaves the drawing to a script.
        self.html = ""
        if not is_write:
            # A field that the template writes out by hand need not have a widget that works.
            with suppress(Exception):
                self.html = f"<form>{''.join(str(one()) for one in _leaves(form))}</form>"


def find_forms(context: Json) -> Iterator[Any]:
    """Yield the forms in a template's context, alone or in a list or a dict."""
    if base := getattr(sys.modules.get("wtforms.form"), "BaseForm", None):
        for value in context.values():
            inner = value.values() if type(value) is dict else value
            for form in inner if type(value) in (list, tuple, dict) else [value]:
                # `isinstance` would load what a proxy such as `current_user` stands for.
                if issubclass(type(form), base):
                    yield form


def _leaves(bound: Any) -> Iterator[Any]:
    """Yield the fields of a form that are controls, and those of the forms and lists in it."""
    for one in bound:
        is_group = isinstance(one.errors, dict) or hasattr(one, "entries")
        yield from _leaves(one) if is_group else [one]


def _faults(bound: Any, path: tuple[str | int, ...]) -> Iterator[Fault]:
    """Yield the errors of a WTForms form or field, and of the fields and rows in it."""
    errors = bound.errors
    if isinstance(errors, dict):
        for key, field in bound._fields.items():
            yield from _faults(field, (*path, key))
        # The form's own are under a key that is no field's.
        errors = [one for key in errors if key not in bound._fields for one in errors[key]]
    else:
        for index, row in enumerate(getattr(bound, "entries", ())):
            yield from _faults(row, (*path, index))
    # A list's errors also hold those of its rows, as lists and dicts.
    texts = [plain_text(one) for one in errors if not isinstance(one, list | tuple | dict)]
    if texts and hasattr(bound, "iter_choices"):
        pairs = [(choice[0], plain_text(choice[1])) for choice in bound.iter_choices()]
        more = f", and {len(pairs) - MAX_CHOICES} more" if len(pairs) > MAX_CHOICES else ""
        texts.append(f"Choices: {describe_choices(pairs[:MAX_CHOICES]) or 'none'}{more}")
    if texts:
        yield Fault(f"is not valid: {' '.join(texts)}", path)


def describe_choices(pairs: list[tuple[Any, Any]]) -> str:
    """Return choices as text, each with its label where that says more than its value."""
    return ", ".join(
        f'"{value}"' if str(label).lower() == str(value).lower() else f'"{value}" ({label})'
        for value, label in pairs
    )
