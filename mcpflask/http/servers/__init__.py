"""Adapters for what WSGI leaves out: a server's threads, a client that left, and a stop.

`default.py` has the interface, with the answers that are safe on an unknown server. To support a
server, subclass it in `adapters.py`, and have `detect_server` there return it.
"""
