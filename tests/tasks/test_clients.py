"""The test client and the command line follow a task."""

import pytest
from protocol import LEGACY, MODERN

from mcpflask import Identity, Progress, ProtocolError, confirm
from mcpflask.tasks.service import get_service
from mcpflask.testing import RequestFailed


@pytest.fixture(autouse=True)
def tools(mcp):
    @mcp.tool(task=True)
    def export(rows: int) -> dict:
        """Export."""
        yield Progress(1, total=2, message="Counting")
        agreed = confirm("Go on?", key="sure")
        yield Progress(2, total=2)
        return {"rows": rows * agreed}

    @mcp.tool(task=True)
    def broken():
        """Fail."""
        raise ProtocolError(7, "The disk is full.")


@pytest.fixture
def command(app):
    runner = app.test_cli_runner()
    return lambda *words, **options: runner.invoke(
        args=["mcp", *words], catch_exceptions=False, **options
    )


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_test_client_follows_a_task_with_its_progress_and_questions(mcp, revision):
    client = mcp.test_client(protocol_version=revision)
    result = client.call("export", {"rows": 3}, answers={"sure": True})
    assert result.structured == {"rows": 3}
    assert result.progress == [
        {"progress": 1, "total": 2, "message": "Counting"},
        {"progress": 2, "total": 2},
    ]
    assert [question["message"] for question in result.questions] == ["Go on?"]
    with pytest.raises(RequestFailed, match="The disk is full"):
        client.call("broken")


def test_question_without_an_answer_fails_the_test_and_leaves_no_task(app, mcp):
    app.config["MCP_MAX_TASKS_PER_CALLER"] = 1
    for _ in range(2):
        with pytest.raises(AssertionError, match="Add to answers="):
            mcp.test_client().call("export", {"rows": 3})


@pytest.mark.parametrize("secret_key", ["for the tests alone", None])
def test_call_command_follows_a_task_with_its_progress_and_questions(app, command, secret_key):
    app.secret_key = secret_key
    done = command("call", "export", "rows=3", input="y\n")
    assert (done.exit_code, done.stdout) == (0, '{"rows":3}\n')
    assert done.stderr.count("[1/2] Counting\n") == done.stderr.count("[2/2]\n") == 1
    failed = command("call", "broken")
    assert (failed.exit_code, failed.stderr) == (1, "Error: The disk is full.\n")


def test_command_takes_up_no_other_task(command, other, service):
    stopped, client_of = other()
    stopped.tool(lambda: None, name="broken", task=True)
    get_service(stopped._app_state(None)).threads.stop()
    queued = [client_of(transport).start("broken") for transport in ("stdio", "http")]
    assert command("list").exit_code == 0
    assert not service().threads.polling
    assert command("call", "broken").exit_code == 1
    service().threads.stop()
    assert [service().get(id).state for id in queued] == ["queued", "queued"]


@pytest.mark.parametrize(
    ("config", "found"),
    [
        ({}, "Errors: 0. Warnings: 0."),
        ({"SECRET_KEY": None}, "error: No secret key, so no task can start"),
        ({"MCP_TASK_WAIT": 60}, "Lower MCP_TASK_WAIT"),
        ({"MCP_TASK_QUEUE": "celery"}, "error: No Celery, so no task can start"),
        ({"MCP_TASK_QUEUE": print}, "Set MCP_DATABASE_URL to PostgreSQL"),
    ],
)
def test_check_reports_settings_that_hurt_tasks(app, mcp, command, config, found):
    app.config.update(config, MCP_RATE_LIMIT="100/minute")
    mcp.authenticate(Identity)
    assert found in command("check").stdout


def test_check_warns_that_a_required_task_shuts_hosts_out(mcp, command):
    mcp.tool(lambda: None, name="strict", task="required")
    assert "Tool 'strict': hosts without the Tasks extension" in command("check").stdout
