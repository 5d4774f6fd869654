"""One module a parser. None needs atheris, so the default tests run them too.

Each has `check`, which takes byte strings and asserts what must hold for any of them; `SEEDS`,
which are arguments for it, past findings among them; and `WORDS`, which mean something to it.
"""

from . import cursors, endpoint, headers, lines, messages, request_state, sessions, templates

TARGETS = {
    module.__name__.rpartition(".")[2]: module
    for module in (cursors, endpoint, headers, lines, messages, request_state, sessions, templates)
}
