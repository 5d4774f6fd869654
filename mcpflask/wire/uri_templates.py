"""URI templates (RFC 6570): `{x}`, one `{+path}`, and a closing `{?a,b}`.

Matching looks for each literal once and never backs up, so it takes linear time.
"""

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import unquote

MAX_URI_LENGTH = 8192

SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
EXPRESSION = re.compile(r"\{([^{}]*)\}")
# An escaped delimiter is data, not structure. It is held as a lone surrogate, which no URI has.
DELIMITERS = ":/?#[]@!$&'()*+,;="
ESCAPED_DELIMITER = re.compile("|".join(f"%{ord(one):X}" for one in DELIMITERS), re.IGNORECASE)
RESTORED = {0xDC00 + ord(one): one for one in DELIMITERS}
ENDS_A_VALUE = re.compile(r"[/?#]")
# A parent folder, an absolute path, a drive, a NUL, or bytes that are not UTF-8.
UNSAFE = re.compile(
    r"(^|[/\\])\.\.($|[/\\])|^[/\\]|^[A-Za-z]:(\.\.$|\.{0,2}[/\\])|[\0\udc80-\udcff]"
)


def normalize_uri(uri: str) -> str:
    """Return `uri` in the form in which every spelling of it compares equal."""
    return lower_scheme(decode_uri(uri))


def lower_scheme(uri: str) -> str:
    """Return `uri` with its scheme in lower case. Only that part of a URI ignores case."""
    found = SCHEME.match(uri)
    return found[0].lower() + uri[found.end() :] if found else uri


def decode_uri(uri: str) -> str:
    """Return a URI, or a part of one, decoded once. Escaped delimiters stay distinct."""
    if "%" not in uri:
        return uri
    held = ESCAPED_DELIMITER.sub(lambda found: chr(0xDC00 + int(found[0][1:], 16)), uri)
    return unquote(held, errors="surrogateescape")


def is_unsafe_path(value: str) -> bool:
    """Whether `value` could lead outside a folder that it is joined to."""
    return UNSAFE.search(value) is not None


class URITemplate:
    """A resource's URI, with or without variables."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = EXPRESSION.split(text)
        literals, expressions = pieces[::2], pieces[1::2]
        if not SCHEME.match(text) or re.search(r"[{}]", "".join(literals)):
            raise ValueError(f"{text!r} is no URI template. Write it as docs://guide/{{page}}.")
        self.query: list[str] = []
        if expressions and expressions[-1].startswith("?") and not literals[-1]:
            self.query = expressions.pop()[1:].split(",")
            literals.pop()
        self._literals = [normalize_uri(literals[0]), *map(decode_uri, literals[1:])]
        self._names = [expression.removeprefix("+") for expression in expressions]
        self.variables = [*self._names, *self.query]
        wide = [index for index, one in enumerate(expressions) if one.startswith("+")]
        self._wide = wide[0] if wide else None
        if not all(name.isidentifier() for name in self.variables):
            raise ValueError(
                f"{text!r} has an unsupported expression. Use {{x}}, {{+x}}, {{?a,b}}."
            )
        if wide[1:] or "" in literals[1:-1] or len(set(self.variables)) < len(self.variables):
            raise ValueError(
                f"{text!r} is ambiguous. Use each name once, one {{+x}} at most, "
                "and put text between variables."
            )
        # Two templates of one shape match the same URIs.
        self.shape = (
            (*self._literals, self._wide, bool(self.query))
            if self.variables
            else normalize_uri(text)
        )
        # Of two that match, the one that says more is meant.
        self.rank = (sum(map(len, self._literals)), not wide, not self.query)

    def match(self, uri: str) -> dict[str, list[str]] | None:
        """Return each variable's values in a normalized URI. Only a query's can have several."""
        path, _, query = uri.partition("?") if self.query else (uri, "", "")
        first, last = self._literals[0], self._literals[-1]
        if not self._names:
            values: list[str] | None = [] if path == first else None
        elif path.startswith(first) and path.endswith(last):
            values = self._split(path[len(first) : len(path) - len(last)])
        else:
            return None
        if values is None:
            return None
        found = {name: [value] for name, value in zip(self._names, values, strict=True)}
        for pair in filter(None, query.partition("#")[0].split("&")):
            name, _, value = pair.partition("=")
            if name not in self.query:
                return None
            found.setdefault(name, []).append(value)
        return found

    def with_own_scheme(self, uri: str) -> str:
        """Return a matching URI with its scheme in the case that the author wrote."""
        return f"{self.text.partition(':')[0]}:{uri.partition(':')[2]}"

    def as_path(self, uri: str) -> str:
        """Return a matching URI as a handler that joins its values to a path would read it."""
        start = self._literals[0]
        rest = uri[len(start) :].partition("?")[0] if self.query else uri[len(start) :]
        return start + posixpath.normpath(restore_delimiters(rest)) if rest else uri

    def with_values(self, values: Mapping[str, str]) -> str:
        """Return the normalized URI, with no query, in which each variable has its value."""
        parts = zip(self._literals, [*(values[name] for name in self._names), ""], strict=True)
        return "".join(literal + value for literal, value in parts)

    def _split(self, text: str) -> list[str] | None:
        """Return the values in `text`, taken from both ends. What is left belongs to `{+x}`."""
        middle = len(self._names) - 1 if self._wide is None else self._wide
        between = self._literals[1:-1]
        start, end = 0, len(text)
        left, right = [], []
        for literal in between[:middle]:
            if (at := text.find(literal, start + 1, end)) < 0:
                return None
            left.append(text[start:at])
            start = at + len(literal)
        for literal in reversed(between[middle:]):
            if (at := text.rfind(literal, start, end - 1)) < 0:
                return None
            right.append(text[at + len(literal) : end])
            end = at
        values = [*left, text[start:end], *reversed(right)]
        narrow = (value for index, value in enumerate(values) if index != self._wide)
        return None if "" in values or any(map(ENDS_A_VALUE.search, narrow)) else values


def restore_delimiters(value: str) -> str:
    """Return a matched value with its escaped delimiters as the characters they stand for."""
    return value.translate(RESTORED)
