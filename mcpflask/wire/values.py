"""What Babel, databases, pydantic, numpy and pandas hand out, as plain data.

None of these libraries is imported. A lazy string, such as Flask-Babel's `lazy_gettext`, is not
read before it is sent, because at registration there is no request and so no locale.
"""

import os
import re
import sys
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import msgspec

# Flask-Babel's, speaklater's, Babel's and the standard library's. They share no base class, and to
# probe one for a string's methods would translate it.
LAZY_CLASSES = frozenset({"LazyString", "_LazyString", "LazyProxy", "UserString"})
SCALARS = frozenset({str, int, float, bool, type(None)})
PLAIN = SCALARS | {dict, list}


def is_lazy(value: Any) -> bool:
    """Whether `value` is a lazy string."""
    kind = type(value)
    return kind not in PLAIN and any(base.__name__ in LAZY_CLASSES for base in kind.__mro__)


def is_text(value: Any) -> bool:
    """Whether `value` is a string, lazy or not."""
    return isinstance(value, str) or is_lazy(value)


def holds_lazy(value: Any) -> bool:
    """Whether `value` is a lazy string, or has one in its mappings and lists."""
    if isinstance(value, Mapping):
        return any(map(holds_lazy, value.values()))
    return any(map(holds_lazy, value)) if isinstance(value, list | tuple) else is_lazy(value)


def translated(value: Any) -> Any:
    """Return a lazy string as the current request reads it, and any other value as it is."""
    return value if type(value) in PLAIN or not is_lazy(value) else str(value)


def as_data(value: Any) -> Any:
    """Return plainer data for a value that msgspec cannot write, or raise TypeError."""
    # msgspec writes these itself as values, so here they are keys. A GROUP BY makes such keys.
    if value is None or isinstance(value, bool):
        return msgspec.json.encode(value).decode()
    if isinstance(value, tuple | frozenset):
        raise TypeError(f"The key {value!r:.100} cannot be a key in JSON. Make it a string.")
    kind = pandas_class(value)
    if is_lazy(value) or kind in ("Interval", "Period"):
        return str(value)
    for plain in (str, int, float):
        if isinstance(value, plain):
            return "".join(value) if isinstance(value, str) else plain(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(type(value), "__get_pydantic_core_schema__") and "pydantic_core" in sys.modules:
        return _pydantic_data(value)
    if kind in ("NAType", "NaTType"):
        return None
    if kind == "Series":
        return _plain_series(value)
    if isinstance(value, date | time | timedelta):
        return _plain_moment(value)
    if hasattr(type(value), "tolist"):
        return plain_array(value)
    if names := repeated_columns(value):
        raise TypeError(f"Several columns are named {names[0]!r}. Give each its own label.")
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Collection):
        return without_excluded(dict(value) if hasattr(value, "keys") else list(value))
    raise TypeError(
        f"A {type(value).__name__} is not data. Use a dict or a dataclass, or declare output=."
    )


def repeated_columns(row: Any) -> list[Any]:
    """Return the names that a row or a table has several times, of which a dict would keep one."""
    if hasattr(type(row), "_fields"):
        names = row._fields
    else:
        names = list(row.keys()) if type(row) is not dict and hasattr(type(row), "keys") else ()
    return [one for one in names if names.count(one) > 1] if len(set(names)) < len(names) else []


def with_loaded_columns(row: Any) -> Any:
    """Load a SQLModel row's columns that a commit has expired, which pydantic would leave out."""
    declared = getattr(type(row), "__pydantic_fields__", {})
    for name in declared.keys() - getattr(row, "__dict__", {}).keys():
        getattr(row, name, None)
    return row


def _pydantic_data(value: Any) -> Any:
    """Return a pydantic model, or a value such as a URL or a secret, as pydantic writes it."""
    core = sys.modules["pydantic_core"]
    try:
        return core.to_jsonable_python(with_loaded_columns(value), by_alias=True, fallback=as_data)
    except core.PydanticSerializationError as error:
        raise TypeError(f"A {type(value).__name__} is not data: {error}") from None


def without_excluded(value: Any) -> Any:
    """Return `value` with each of pydantic's dataclasses as pydantic writes it.

    msgspec would write one as it does any dataclass, with the fields that say `exclude=True`.
    """
    may_hold_one = "pydantic.dataclasses" in sys.modules and "pydantic_core" in sys.modules
    return _excluding(value) if may_hold_one else value


def _excluding(value: Any) -> Any:
    if isinstance(value, dict | list | tuple | set | frozenset):
        if SCALARS.issuperset(map(type, value.values() if isinstance(value, dict) else value)):
            return value
        if isinstance(value, Mapping):
            return {key: _excluding(item) for key, item in value.items()}
        return [_excluding(item) for item in value]
    if type(value) in SCALARS:
        return value
    if isinstance(value, msgspec.Struct):
        value = copy(value)
        for name in value.__struct_fields__:
            msgspec.structs.force_setattr(value, name, _excluding(getattr(value, name)))
    elif is_dataclass(value) and hasattr(value, "__pydantic_serializer__"):
        return _pydantic_data(value)
    elif is_dataclass(value):
        found = ((one.name, getattr(value, one.name, msgspec.UNSET)) for one in fields(value))
        return {name: _excluding(item) for name, item in found if item is not msgspec.UNSET}
    return value


def pandas_class(value: Any) -> str | None:
    """Return the name of the pandas class that `value` is an instance of, if there is one."""
    for base in type(value).__mro__ if "pandas" in sys.modules else ():
        if base.__module__.partition(".")[0] == "pandas":
            return base.__name__
    return None


def _plain_moment(value: date | time | timedelta) -> Any:
    """Return an instance of a subclass, such as a `Timestamp`, as one of the standard class."""
    if isinstance(value, datetime):
        return datetime.combine(datetime.date(value), datetime.timetz(value))
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, time):
        return time(value.hour, value.minute, value.second, value.microsecond, value.tzinfo)
    return timedelta(value.days, value.seconds, value.microseconds)


def _plain_series(series: Any) -> Any:
    """Return a Series as a dict by its labels, or as a list if it has only positions."""
    index = series.index
    if index.name is None and index.dtype.kind in "iu" and index.tolist() == [*range(len(index))]:
        return series.tolist()
    pairs = list(zip(index.tolist(), series.tolist(), strict=True))
    # Labels that repeat, or have several levels, cannot be an object's keys.
    return pairs if not index.is_unique or index.nlevels > 1 else dict(pairs)


def plain_array(value: Any) -> Any:
    """Return an array or one of its items as lists and numbers, moments or None."""
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "names", None):
        return list(value) if value.ndim else [value[name] for name in value.dtype.names]
    # `tolist` gives a moment in nanoseconds as a bare integer.
    if re.fullmatch(r"(datetime|timedelta)64\[[npfa]s\]", str(dtype)) and not pandas_class(value):
        value = value.astype(f"{value.dtype.kind}8[us]")
    plain = value.tolist()
    return float(plain) if type(plain) is type(value) else plain
