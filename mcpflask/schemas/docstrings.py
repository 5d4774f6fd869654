"""Descriptions from Google, NumPy and Sphinx docstrings."""

import inspect
import re

SECTION = re.compile(r"^\s*(\w[\w ]*:$|-{3,}$|:\w+.*:)", re.MULTILINE)


def read_docstring(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    """The description, and that of each parameter or attribute."""
    text = inspect.cleandoc(docstring or "")
    if not SECTION.search(text):
        return text or None, {}
    import docstring_parser

    # The parser dedents by the lines after the first, which may be a section's own heading.
    parsed = docstring_parser.parse("\n" + text)
    described = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    return (parsed.description or "").strip() or None, described


def read_class_docstring(cls: type) -> tuple[str | None, dict[str, str]]:
    docstring = vars(cls).get("__doc__") or ""
    # Python writes these itself for a dataclass, a named tuple or an enum that has none.
    automatic = docstring.startswith(f"{cls.__name__}(") or docstring == "An enumeration."
    return read_docstring(None if automatic else docstring)
