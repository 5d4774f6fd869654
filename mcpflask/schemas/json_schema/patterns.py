"""Which patterns can be published: those that JavaScript compiles with its `u` flag.

The TypeScript client compiles every schema in a list of tools, and drops the whole list if one
pattern fails. That flag makes errors of much that Python takes, such as `\\-` outside a class.
"""

import re
from functools import lru_cache

from ...wire.codec import Json
from .walk import rewrite, subschemas

# Of Unicode's properties only the general categories, which every version of JavaScript knows.
_SET = r"\\[dDsSwW]|\\[pP]\{(?:L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cfson]?)\}"
_ESCAPE = (
    r"\\(?:[fnrtv^$\\.*+?()\[\]{}|/]|c[A-Za-z]|0(?![0-9])|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}"
    r"|u\{(?:10|[0-9A-Fa-f])?[0-9A-Fa-f]{1,4}\})"
)
_CHARACTER = rf"(?:{_ESCAPE}|\\[b-]|[^\\\]])"
# `[]` is left out, since for Python its `]` is a member and no end.
# A hyphen between two members always makes a range, and neither end of one may be a set.
_CLASS = rf"\[(?:\^|(?!\^))(?:{_CHARACTER}-{_CHARACTER}|(?:{_SET}|{_CHARACTER})(?!-[^\]]))+\]"
_TOKEN = (
    rf"(?P<atom>{_SET}|{_ESCAPE}|{_CLASS}|\\[1-9][0-9]*|[^\\^$*+?()\[\]{{}}|])"
    r"|(?P<anchor>[\^$|]|\\[bB])"
    r"|(?P<quantifier>(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??)"
    r"|(?P<lookaround>\(\?<?[=!])"
    r"|(?P<group>\((?:\?:|\?<[A-Za-z_][A-Za-z0-9_]*>|(?!\?)))"
    r"|(?P<close>\))"
    r"|(?P<other>[\s\S])"
)
# The keywords that may refuse more values once a schema that they reach allows more.
NARROWING = ("not", "if", "maxContains", "unevaluatedItems", "unevaluatedProperties")


@lru_cache(maxsize=1024)
def javascript_takes(pattern: str) -> bool:
    """Whether `new RegExp(pattern, "u")` succeeds, for a pattern that its own engine compiles."""
    opened: list[str | None] = []
    repeatable = False
    for token in re.finditer(_TOKEN, pattern):
        kind = token.lastgroup
        if kind == "other" or (kind == "quantifier" and not repeatable):
            return False
        if kind == "close" and not opened:
            return False
        if kind in ("group", "lookaround"):
            opened.append(kind)
        repeatable = kind == "atom" or (kind == "close" and opened.pop() == "group")
    return not opened


def anchored(pattern: str) -> str:
    """Return a pattern for `re.match` as JSON Schema needs it, which matches anywhere."""
    return pattern if pattern.startswith("^") and "|" not in pattern else f"^(?:{pattern})"


def without_rejected_patterns(root: Json) -> Json:
    """Return `root`, or a copy without the patterns that JavaScript does not take.

    The copy allows all that `root` does, since clients hold results to it.
    """
    patterns = (
        pattern
        for one, _ in subschemas(root)
        for pattern in (one.get("pattern", ""), *one.get("patternProperties", ()))
    )
    if all(map(javascript_takes, patterns)):
        return root
    published: Json = rewrite(root, _widened)
    return published


def _widened(schema: Json) -> Json:
    # Without "if", nothing reads "then" or "else".
    for keyword in NARROWING:
        schema.pop(keyword, None)
    if "oneOf" in schema:
        schema.setdefault("anyOf", schema.pop("oneOf"))
    if not javascript_takes(schema.get("pattern", "")):
        del schema["pattern"]
    by_pattern = schema.get("patternProperties", {})
    if not all(map(javascript_takes, by_pattern)):
        schema["patternProperties"] = {k: v for k, v in by_pattern.items() if javascript_takes(k)}
        # It would now apply to the keys that the pattern matched.
        schema.pop("additionalProperties", None)
    return schema
