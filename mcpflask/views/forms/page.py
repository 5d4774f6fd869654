"""The forms in a page: what a browser would send for each.

The page is read as a stream of tags and not as a tree, as a browser does it for forms: a control
belongs to the open `<form>` even where a stray end tag has closed the element around that.
"""

import re
from dataclasses import dataclass, field
from html import unescape
from html.parser import HTMLParser

from .buttons import Button

Attributes = dict[str, str]


@dataclass
class HTMLForm:
    """One `<form>` element."""

    method: str = "get"
    action: str = ""
    # The name of every control, and the type of each that is not disabled.
    names: set[str] = field(default_factory=set)
    enabled: dict[str, str] = field(default_factory=dict)
    # What is sent if nothing is typed.
    values: list[tuple[str, str]] = field(default_factory=list)
    # The values that each list, group of radio buttons or checkbox offers.
    choices: dict[str, list[str]] = field(default_factory=dict)
    buttons: list[Button] = field(default_factory=list)

    @property
    def shown(self) -> set[tuple[str, str]]:
        """Those of its values that a person sees."""
        return {pair for pair in self.values if self.enabled[pair[0]] != "hidden"}


def read_forms(page: str) -> list[HTMLForm]:
    """Return the forms in `page`."""
    parser = _FormParser()
    parser.feed(page)
    parser.close()
    return parser.forms


class _FormParser(HTMLParser):
    # Markup in a `<textarea>` is its text, which an editor's template may leave unescaped.
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea")  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.forms: list[HTMLForm] = []
        # A control may name its form, before or after that is opened.
        self._by_id: dict[str, HTMLForm] = {}
        self._form: HTMLForm | None = None
        # Whether each open `<fieldset>` is disabled.
        self._fieldsets: list[bool] = []
        # What a `<template>` holds is not in the page, such as the blank row of a list.
        self._templates = 0
        # The open `<select>`, `<textarea>` or `<button>`, its options, and the text being read.
        self._control: Attributes | None = None
        self._options: list[tuple[Attributes, list[str]]] = []
        self._text: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._templates += tag == "template"
        if self._templates:
            return
        attributes = {name: value or "" for name, value in reversed(attrs)}
        if tag == "form" and self._form is None:
            form_id = attributes.get("id")
            self._form = self._by_id.setdefault(form_id, HTMLForm()) if form_id else HTMLForm()
            if any(self._form is form for form in self.forms):
                self._form = HTMLForm()
            method = "post" if "hx-post" in attributes else attributes.get("method", "get")
            self._form.method = method.lower()
            self._form.action = attributes.get("hx-post", attributes.get("action", ""))
            self.forms.append(self._form)
        elif tag == "fieldset":
            self._fieldsets.append("disabled" in attributes)
        elif tag in ("select", "textarea", "button"):
            self._control, self._options, self._text = attributes, [], []
        elif tag == "option":
            self._text = []
            self._options.append((attributes, self._text))
        elif tag == "input":
            self._add_input(attributes)

    def handle_data(self, data: str) -> None:
        if self._control is not None:
            self._text.append(data)

    def handle_endtag(self, tag: str) -> None:
        if self._templates:
            self._templates -= tag == "template"
        elif tag == "form":
            self._form = None
        elif tag == "fieldset":
            del self._fieldsets[-1:]
        elif tag in ("select", "textarea", "button") and (control := self._control) is not None:
            self._control, text = None, "".join(self._text)
            if tag == "select":
                self._add_select(control)
            elif tag == "button":
                self._add_input({"type": "submit", **control}, " ".join(text.split()))
            else:
                # HTML ignores one line break after the opening tag.
                self._add(control, tag, [unescape(re.sub(r"\A\r?\n", "", text))])

    def _add_select(self, control: Attributes) -> None:
        options = [
            (attributes.get("value", " ".join("".join(text).split())), attributes)
            for attributes, text in self._options
        ]
        offered = [value for value, attributes in options if "disabled" not in attributes]
        chosen = [value for value, attributes in options if "selected" in attributes]
        kind = "multiple" if "multiple" in control else "select"
        chosen = chosen if kind == "multiple" else chosen[-1:] or offered[:1]
        self._add(control, kind, [value for value in chosen if value in offered], offered)

    def _add_input(self, attributes: Attributes, text: str = "") -> None:
        kind = attributes.get("type", "text").lower()
        value = attributes.get("value", "on" if kind in ("checkbox", "radio") else "")
        if kind == "submit" and self._is_enabled(attributes):
            label = text or attributes.get("title") or value
            button = Button(
                attributes.get("name", ""), value, label, attributes.get("formaction", "")
            )
            self._owner(attributes).buttons.append(button)
        if kind in ("checkbox", "radio"):
            self._add(attributes, kind, [value] if "checked" in attributes else [], [value])
        elif kind not in ("submit", "image", "button", "reset"):
            kind = "readonly" if "readonly" in attributes and kind != "hidden" else kind
            self._add(attributes, kind, [] if kind == "file" else [value])

    def _is_enabled(self, attributes: Attributes) -> bool:
        return "disabled" not in attributes and not any(self._fieldsets)

    def _owner(self, attributes: Attributes) -> HTMLForm:
        if "form" in attributes:
            return self._by_id.setdefault(attributes["form"], HTMLForm())
        return self._form or HTMLForm()

    def _add(
        self, attributes: Attributes, kind: str, values: list[str], choices: list[str] | None = None
    ) -> None:
        if name := attributes.get("name"):
            form = self._owner(attributes)
            form.names.add(name)
            if self._is_enabled(attributes):
                # A hidden control may stand behind a checkbox, to be sent when that is off.
                if kind != "hidden" or name not in form.enabled:
                    form.enabled[name] = kind
                form.values.extend((name, value) for value in values)
                form.choices.setdefault(name, []).extend(choices or ())
