"""Shapes of arguments and results, from type hints, marshmallow or raw JSON Schema."""
