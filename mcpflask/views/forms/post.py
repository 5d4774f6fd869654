"""Laying a tool's arguments over a form's values, each written as a browser would send it."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import msgspec
from werkzeug.datastructures import FileStorage, MultiDict

from ...schemas.interface import Fault, InputRules, ValidationError
from ...wire.codec import Json, short_repr, to_text
from ..encoding import load_file
from ..outcome.drawn import MAX_CHOICES
from .form_class import FormField, date_formats
from .page import HTMLForm

Path = tuple[str | int, ...]

MOMENTS: dict[str, Any] = {"date": date, "time": time, "datetime": datetime}
# How a page or a model spells the two states of a control.
SPELLINGS = {True: ("true", "on", "yes", "y", "1"), False: ("false", "off", "no", "n", "0", "")}
# The controls that may send several values. A script may add to the hidden ones.
SEVERAL = ("checkbox", "multiple", "hidden")


class Post:
    """The post of a form, and while it is put together, what is wrong with the arguments.

    It begins as what a browser would send for `controls` if nothing were typed.
    """

    def __init__(self, controls: HTMLForm | None, rules: InputRules) -> None:
        self.controls, self.rules = controls or HTMLForm(), rules
        self.form = MultiDict[str, str](self.controls.values)
        self.files = MultiDict[str, FileStorage]()
        self.faults: list[Fault] = []

    def write_control(self, name: str, value: Any, takes_false: bool) -> None:
        """Write a value that no class describes. False is "false" if the view takes that text."""
        kind, choices = self.controls.enabled.get(name), self.controls.choices.get(name, [])
        items = value if isinstance(value, list) else [] if value is None else [value]
        is_file = any(isinstance(item, dict) and "filename" in item for item in items)
        is_list = kind in (None, *SEVERAL) or "[]" in name or len(self.form.getlist(name)) > 1
        if kind == "file" or is_file:
            self._add_files(name, value, (name,))
        elif kind == "checkbox" and len(choices) == 1:
            text = ",".join(map(to_text, items)).lower()
            is_on = text in (choices[0].lower(), *SPELLINGS[True])
            if not is_on and text not in SPELLINGS[False]:
                problem = f"must be true or false, not {short_repr(value)}"
                self.faults.append(Fault(problem, (name,)))
            behind = [one for one in self.form.getlist(name) if one != choices[0]]
            self._set(name, behind + choices * is_on)
        elif isinstance(value, bool):
            spelled = [one for one in choices if one.lower() in SPELLINGS[value]]
            plain = [to_text(value)] if value or takes_false else []
            self._set(name, sorted(spelled)[-1:] or plain)
        elif value is None:
            self._set(name, [] if kind in ("checkbox", "radio", "multiple") else [""])
        elif len(items) > 1 and not is_list:
            self.faults.append(Fault("takes one value, not a list", (name,)))
        else:
            self._set(name, [to_text(item) for item in items])

    def check_choices(self, name: str) -> None:
        """Refuse what was written for `name` if the page offers others, and not that."""
        choices = self.controls.choices.get(name, [])
        known = {"", *choices, *(text for key, text in self.controls.values if key == name)}
        # A list that a script fills comes with its one chosen option.
        if len(choices) > 1 and not known.issuperset(self.form.getlist(name)):
            offered = ", ".join(map(repr, choices[:MAX_CHOICES]))
            self.faults.append(Fault(f"must be among the page's values: {offered}", (name,)))

    def write_fields(
        self,
        fields: list[FormField],
        arguments: Json,
        prefix: str,
        form: Any,
        prefilled: bool,
        path: Path = (),
    ) -> None:
        """Write `arguments`, and unless the values are `prefilled`, ask for the other fields.

        :param form: The instance that the view made, or None if none was seen.
        """
        for one in fields:
            name, where, value = prefix + one.name, (*path, one.key), arguments.get(one.key)
            is_given = value is not None or (one.key in arguments and one.clearable)
            # Many an app keeps a field from a user only by not drawing it.
            is_withheld = prefilled and not one.members and name not in self.controls.enabled
            if is_withheld or (form is not None and one.key not in form):
                if is_given:
                    self.faults.append(Fault("is not in the form that this caller gets", where))
                continue
            bound = None if form is None else form[one.key]
            if one.kind == "form" or is_given:
                self._write(one, value, name, bound, prefilled, where)
            elif prefilled or one.disabled or one.kind in ("button", "token", "file"):
                continue
            elif one.must_be_given(_is_in_row(path)):
                reason = "" if one.required else ", because leaving it out could erase its value"
                self.faults.append(Fault(f"is required{reason}", where))
            elif (default := one.options["default"]) is not None:
                default = default() if callable(default) else default
                self._write(one, default, name, bound, prefilled, where)

    def _write(
        self, one: FormField, value: Any, name: str, bound: Any, prefilled: bool, path: Path
    ) -> None:
        prefix = name + one.options.get("separator", "-")
        if one.kind == "form":
            inner = getattr(bound, "form", None)
            self.write_fields(one.members, value or {}, prefix, inner, prefilled, path)
        elif one.kind == "list":
            for control in list(self.form):
                if re.match(rf"{re.escape(prefix)}\d", control):
                    del self.form[control]
            for index, row in enumerate(value or ()):
                self._write(one.members[0], row, f"{prefix}{index}", None, False, (*path, index))
        elif one.kind == "checkbox":
            # A row that sends nothing would drop out of its list, and "" is false too.
            self._set(name, ["y"] if value else [""] if _is_in_row(path) else [])
        elif one.kind == "multiselect":
            self._set(name, [str(item) for item in value or ()])
        elif one.kind == "file":
            self._add_files(name, value, path)
        else:
            try:
                self._set(name, [_as_text(one, value, bound)])
            except ValueError as error:
                self.faults.append(Fault(f"must be {error}, not {short_repr(value)}", path))

    def _set(self, name: str, texts: list[str]) -> None:
        self.form.poplist(name)
        self.form.update({name: texts})

    def _add_files(self, name: str, value: Any, path: Path) -> None:
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            try:
                where = path if item is value else (*path, index)
                self.files.add(name, load_file(item, where, self.rules))
            except ValidationError as error:
                self.faults += error.faults


def _is_in_row(path: Path) -> bool:
    return any(isinstance(step, int) for step in path)


def _as_text(one: FormField, value: Any, bound: Any) -> str:
    """Return what would be typed for `value`, or raise ValueError with what it must be."""
    if value is None or value == "":
        return ""
    # The view may have changed the format, and a field's own class may set it.
    options = {**one.options, **(vars(bound) if bound is not None else {})}
    if isinstance(value, date | time) and "format" in options:
        return value.strftime(date_formats(options)[0])
    if one.kind in MOMENTS:
        return _write_moment(value, MOMENTS[one.kind], date_formats(options))
    if options.get("use_locale") and bound is not None:
        return str(value).replace(".", bound.babel_numbers.get_decimal_symbol(bound.locale))
    return str(value)


def _write_moment(text: str, kind: type[Any], patterns: list[str]) -> str:
    """Return an ISO date or time in the first of a field's formats that keeps all of it."""
    moment = msgspec.convert(text, kind)
    for pattern in patterns:
        written: str = moment.strftime(pattern)
        with suppress(ValueError):
            read = datetime.strptime(written, pattern)
            if moment in (read, read.date(), read.timetz()):
                return written
    raise ValueError(f"a value that the form's format {patterns[0]!r} holds whole")
