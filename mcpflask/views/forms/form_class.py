"""A WTForms class as JSON Schema, read from its declarations.

Nothing is instantiated: a form's constructor may take arguments, and a field's may query the
database. WTForms' classes are known by their names, so it is never imported, and a class that only
some of its versions have needs no special case.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextvars import Context
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

from ...schemas.files import file_schema
from ...schemas.interface import InputRules
from ...schemas.json_schema import formats
from ...schemas.json_schema.building import KINDS, record, with_default
from ...schemas.json_schema.nulls import or_null
from ...schemas.json_schema.patterns import anchored
from ...wire.codec import Json, drop_none
from ..outcome.drawn import describe_choices
from ..shapes import is_form_class

TEXT = {"type": "string"}
# A field takes the row of its nearest base class: its kind, and its schema before validators.
FIELDS: dict[str, tuple[str, Json]] = {
    "SubmitField": ("button", {}),
    "ButtonField": ("button", {}),
    "CSRFTokenField": ("token", {}),
    "BooleanField": ("checkbox", {"type": "boolean"}),
    "StringField": ("text", TEXT),
    "IntegerField": ("number", {"type": "integer"}),
    "FloatField": ("number", {"type": "number"}),
    "DecimalField": ("number", formats.DECIMAL),
    "MonthField": ("period", TEXT),
    "WeekField": ("period", TEXT),
    "DateField": ("date", formats.DATE),
    "TimeField": ("time", formats.LOCAL_TIME),
    "DateTimeField": ("datetime", formats.LOCAL_DATE_TIME),
    "SelectFieldBase": ("select", TEXT),
    "MultipleFileField": ("file", {"type": "array"}),
    "FileField": ("file", {}),
    "FormField": ("form", {}),
    "FieldList": ("list", {"type": "array"}),
}
# The validators that amount to a string's `format`.
STRING_FORMATS = {"Email": "email", "URL": "uri", "UUID": "uuid"}
EXAMPLE_DAY = date(2026, 3, 9)


@dataclass
class FormField:
    """What a form's class declares about one field."""

    # The attribute, which names the argument, and the name in HTML, without a prefix.
    key: str
    name: str
    # One of those in `FIELDS`, or "multiselect".
    kind: str
    # The arguments of its constructor, with their defaults.
    options: Json
    schema: Json = field(default_factory=dict)
    required: bool = False
    # Whether a person can change it, and whether the form takes it empty.
    editable: bool = True
    clearable: bool = False
    # Whether a browser leaves it out of the post.
    disabled: bool = False
    # The fields of a FormField, or the one that a FieldList repeats.
    members: list["FormField"] = field(default_factory=list)

    @property
    def label(self) -> str:
        """Its label, which for a button is also its value."""
        return str(self.options.get("label") or self.name.replace("_", " ").title())

    def must_be_given(self, in_row: bool) -> bool:
        """Whether leaving it out could erase something, where no page gives its present value.

        A list is replaced whole, so a row has no earlier value, and takes the default.
        """
        if self.kind == "file":
            return self.required
        if in_row and self.options["default"] not in (None, ()):
            return False
        if self.kind == "form":
            return any(one.must_be_given(in_row) for one in self.members)
        return self.editable


def library_names(cls: type) -> list[str]:
    """Return the names of `cls` and its bases that WTForms or Flask-WTF defines, nearest first."""
    libraries = ("wtforms", "flask_wtf")
    return [base.__name__ for base in cls.__mro__ if base.__module__.split(".")[0] in libraries]


def read_fields(form: type) -> list[FormField]:
    """Return the fields of a form's class in order. Raise TypeError for one that we cannot fill."""
    declared = [
        (key, value)
        for key, value in inspect.getmembers(form)
        if not key.startswith("_") and "UnboundField" in library_names(type(value))
    ]
    declared.sort(key=lambda item: item[1].creation_counter)
    # A listing is shared, so lazy labels are read outside any request and its language.
    return [Context().run(_read_field, form, key, unbound) for key, unbound in declared]


def object_schema(
    fields: list[FormField], rules: InputRules, prefilled: bool, in_row: bool = False
) -> Json:
    """Return the schema of a form's arguments.

    :param prefilled: A page gives the values of omitted fields, so none is required.
    """
    properties, required = {}, []
    for one in fields:
        if one.editable:
            properties[one.key] = _property(one, rules, prefilled, in_row)
            # A page never gives a file back.
            if one.must_be_given(in_row) and (not prefilled or one.kind == "file"):
                required.append(one.key)
    return record(properties, required, None if rules.unknown == "exclude" else False)


def _property(one: FormField, rules: InputRules, prefilled: bool, in_row: bool) -> Json:
    schema = dict(one.schema)
    if one.kind == "form":
        schema |= object_schema(one.members, rules, prefilled, in_row)
    elif one.kind == "file":
        schema |= {"items": file_schema(rules)} if "type" in schema else file_schema(rules)
    elif one.kind == "list":
        schema["items"] = _property(one.members[0], rules, False, True)
    if one.required and prefilled and one.kind != "file" and "default" not in schema:
        _add_note(schema, "Required, unless the form already has a value.")
    return or_null(schema) if one.clearable else schema


def _read_field(form: type, key: str, unbound: Any) -> FormField:
    cls, options = unbound.field_class, _constructor_arguments(unbound)
    kind, schema = _kind_of(form, key, cls, options)
    one = FormField(key, getattr(unbound, "name", None) or key, kind, options, dict(schema))
    validators = options.get("validators") or cls.validators
    flags = {flag for each in validators for flag in getattr(each, "field_flags", ())}
    flags |= {name for name, on in (options.get("render_kw") or {}).items() if on is not False}
    one.editable = kind not in ("button", "token") and not flags & {"readonly", "disabled"}
    one.disabled = "disabled" in flags
    one.required = "required" in flags and "optional" not in flags
    label = options["label"] = str(options.get("label") or "")
    for note in (label if label.lower() != key.replace("_", " ") else "", options["description"]):
        _add_note(one.schema, str(note or ""))
    if kind == "form":
        if not is_form_class(options["form_class"]):
            raise TypeError(f"field {key!r} of {form.__name__} must enclose a form's class.")
        one.members = read_fields(options["form_class"])
    elif kind == "list":
        one.members = [_read_field(form, key, options["unbound_field"])]
        one.schema |= drop_none({"maxItems": options["max_entries"]})
    elif kind in ("select", "multiselect"):
        _describe_choices(one)
    elif kind == "period":
        _add_note(one.schema, f'Such as "{EXAMPLE_DAY.strftime(date_formats(options)[0])}".')
    for validator in validators:
        _describe_validator(one, validator)
    if "HiddenField" in library_names(cls):
        _add_note(one.schema, "A hidden field, which the page usually fills in.")
    takes_blank = kind in ("text", "multiselect", "list") and not (
        one.schema.keys() & {"minLength", "minItems", "format", "pattern", "enum"}
    )
    one.clearable = (
        not one.required
        and kind not in ("checkbox", "file", "form")
        and ("optional" in flags or takes_blank or "" in one.schema.get("enum", ()))
    )
    # A default that would need converting is not listed.
    default = None if "PasswordField" in library_names(cls) else options["default"]
    if default not in ("", None) and KINDS.get(type(default), "") == one.schema.get("type"):
        one.schema = with_default(one.schema, default)
    return one


def _constructor_arguments(unbound: Any) -> Json:
    """Return a field's arguments by name, over the defaults of its class and of its bases."""
    options: Json = {}
    positional: list[str] = []
    for base in reversed(unbound.field_class.__mro__[:-1]):
        if "__init__" not in vars(base):
            continue
        parameters = list(inspect.signature(base.__init__).parameters.values())[1:]
        options |= {p.name: p.default for p in parameters if p.default is not p.empty}
        named = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        passes_on = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        positional = named + [name for name in positional if passes_on and name not in named]
    return options | dict(zip(positional, unbound.args, strict=False)) | dict(unbound.kwargs)


def _kind_of(form: type, key: str, cls: Any, options: Json) -> tuple[str, Json]:
    names = library_names(cls)
    widget = options.get("widget") or cls.widget
    kind, schema = next((FIELDS[name] for name in names if name in FIELDS), ("", TEXT))
    if kind == "select" and (
        "SelectMultipleField" in names or getattr(cls.widget, "multiple", False)
    ):
        return "multiselect", {"type": "array"}
    # The app's own kind of field parses whatever is typed into its box.
    if kind or {"Input", "TextArea"} & set(library_names(type(widget))):
        return kind or "text", schema
    raise TypeError(
        f"field {key!r} of {form.__name__} is a {cls.__name__}, which a tool cannot fill in. "
        "Give form= a dataclass of the values to post instead."
    )


def _add_note(schema: Json, note: str) -> None:
    if note and (earlier := schema.get("description")):
        schema["description"] = f"{earlier}{'' if earlier[-1] in '.?!:' else '.'} {note}"
    elif note:
        schema["description"] = note


def _choice_pairs(choices: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each value and its label, from any of the ways in which WTForms takes choices."""
    if isinstance(choices, Mapping):
        for key, value in choices.items():
            is_group = isinstance(value, Mapping | list | tuple)
            yield from _choice_pairs(value) if is_group else [(key, value)]
        return
    for choice in choices:
        if isinstance(choice, list | tuple):
            yield choice[0], choice[1]
        elif "SelectChoice" in library_names(type(choice)):
            yield choice.value, choice.label
        else:
            yield choice, choice


def _describe_choices(one: FormField) -> None:
    # A choice is a number where the field makes one, or else its text in the page.
    coerce: Any = one.options["coerce"] if one.options.get("coerce") in (int, float) else str
    schema: Json = {"type": KINDS[coerce]}
    declared = one.options.get("choices")
    # A function runs for each request, and reading an iterator would empty it for the app.
    is_fixed = not (declared is None or callable(declared) or isinstance(declared, Iterator))
    pairs = list(_choice_pairs(declared)) if is_fixed else []
    pairs = [pair for pair in pairs if coerce is str or pair[0] not in ("", None)]
    if not pairs:
        _add_note(one.schema, "The app sets the choices. A wrong one is answered with the list.")
    elif one.options.get("validate_choice", True):
        schema["enum"] = list(dict.fromkeys(coerce(value) for value, _ in pairs))
    labelled = any(str(label).lower() != str(value).lower() for value, label in pairs)
    if labelled or (pairs and "enum" not in schema):
        _add_note(one.schema, f"Choices: {describe_choices(pairs)}.")
    one.schema |= {"items": schema} if one.kind == "multiselect" else schema


def _describe_validator(one: FormField, validator: Any) -> None:
    """Publish what a validator of WTForms' own demands. The view still enforces it."""
    name = next(iter(library_names(type(validator))), "")
    schema, kind = one.schema, one.schema.get("type")
    if name == "Length" and (one.kind == "text" or kind == "array"):
        unit = "Length" if kind == "string" else "Items"
        limits = {f"min{unit}": validator.min, f"max{unit}": validator.max}
        schema |= {keyword: limit for keyword, limit in limits.items() if limit > 0}
    elif name == "NumberRange":
        for keyword, bound in {"minimum": validator.min, "maximum": validator.max}.items():
            if isinstance(bound, int | float) and kind in ("integer", "number"):
                schema[keyword] = bound
            elif isinstance(bound, int | float | Decimal):
                _add_note(schema, f"At {'least' if keyword == 'minimum' else 'most'} {bound}.")
    elif name in STRING_FORMATS and one.kind == "text":
        schema["format"] = STRING_FORMATS[name]
    elif name == "Regexp" and one.kind == "text":
        # WTForms matches at the start, and JSON Schema anywhere and without flags.
        at_start = getattr(validator, "matcher", re.match) is re.match
        if at_start and validator.regex.flags == re.UNICODE:
            schema["pattern"] = anchored(validator.regex.pattern)
    elif name == "AnyOf" and isinstance(validator.values, list | tuple | set):
        is_typed = all(KINDS.get(type(value)) == kind for value in validator.values)
        schema |= {"enum": sorted(validator.values)} if is_typed else {}
    elif name == "EqualTo":
        _add_note(schema, f"Must equal {validator.fieldname}.")
    elif name == "FileAllowed" and isinstance(validator.upload_set, list | tuple | set):
        _add_note(schema, f"File types: {', '.join(sorted(validator.upload_set))}.")
    elif name == "FileSize":
        _add_note(schema, f"At most {validator.max_size} bytes.")


def date_formats(options: Mapping[str, Any]) -> list[str]:
    """Return a date or time field's formats, without the flags that `strptime` does not take."""
    declared = options["format"]
    return [
        one.replace("%-", "%") for one in ([declared] if isinstance(declared, str) else declared)
    ]
