import os
import subprocess
import sys

import pytest


@pytest.fixture
def flask_mcp(app, mcp):
    """`flask mcp ...` on the test's own app, in this process."""
    runner = app.test_cli_runner()
    return lambda *words, **options: runner.invoke(
        args=["mcp", *words], catch_exceptions=False, **options
    )


@pytest.fixture
def run(tmp_path):
    """A command as a user types it, in a folder of its own."""

    def run(*words, module="mcpflask", env=None, input="", cwd=tmp_path):
        return subprocess.run(
            [sys.executable, "-m", module, *map(str, words)],
            cwd=cwd,
            env={**os.environ, "SECRET_KEY": "for the tests alone", **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
        )

    return run
