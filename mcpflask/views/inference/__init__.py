"""Reading what a view declares of its arguments. This runs when a tool is made, never in a call.

Every source is brought into OpenAPI (`libraries.py`) and joined to the app's rules
(`documents.py`), so that one reader serves them all (`operations.py`, `schemas.py`).
"""
