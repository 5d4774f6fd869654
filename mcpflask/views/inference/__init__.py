"""Reading what a view declares of its arguments. This runs when a tool is made, never in a call.

Every source is brought into OpenAPI (`libraries.py`) and joined to the app's rules
(`documents.py`), so that one reader serves them all (`operations.py`, `schemas.py`).
"""

from collections.abc import Sequence

from flask import Flask
from werkzeug.routing import Rule

from ...schemas.interface import InputRules
from ..declaration import Declaration, route_parameters
from .documents import Operation, read_text
from .libraries import view_function
from .operations import OperationReader


def declare(
    app: Flask, routes: Sequence[Rule], method: str, rules: InputRules, operation: Operation | None
) -> Declaration:
    """Return what a view's routes and docstring declare, and its operation if it has one."""
    view = app.view_functions[routes[0].endpoint]
    description, texts = read_text(view_function(app, routes[0], method).__doc__ or view.__doc__)
    declared = Declaration()
    if operation is not None:
        reader = OperationReader(operation, rules)
        declared = reader.read()
        # A library takes these from the docstring, with its `:param:` lines.
        summary, in_summary = read_text(operation.text)
        description, texts = summary or description, reader.variables | in_summary | texts
    declared.description = description
    declared.parameters[:0] = route_parameters(routes, texts)
    return declared
