"""Tasks for a client without the extension."""

import threading
from dataclasses import dataclass

import pytest
from processes import PATIENCE, eventually
from protocol import LEGACY, MODERN, call, text_of
from task_client import YES

from mcpflask import Progress, ProtocolError, confirm, current_call, start_task


@dataclass
class Report:
    rows: int


def test_job_that_ends_in_time_gives_its_result_and_progress_as_any_tool(mcp, host):
    def rows() -> list[int]:
        yield Progress(1, total=2, message="Half")
        yield Progress(2, total=2)
        return [1, 2]

    mcp.tool(rows, task=True)
    mcp.tool(rows, name="direct")
    direct = host.call("direct", meta={"progressToken": "p"})
    heard, host.heard = host.heard, []
    assert host.call("rows", meta={"progressToken": "p"}) == direct
    assert host.heard == heard != []


def test_jobs_own_protocol_error_is_the_calls(mcp, host):
    @mcp.tool(task=True)
    def job():
        raise ProtocolError(7, "Bad.", [1])

    assert host.error("tools/call", {"name": "job"}) == {"code": 7, "message": "Bad.", "data": [1]}


@pytest.mark.slow
def test_questions_are_passed_on_and_each_answer_rejoins_the_one_task(app, mcp, host):
    app.config["MCP_MAX_STREAMS"] = 1
    ids = set()

    @mcp.tool(task=True, rate_limit="1/hour")
    def job():
        ids.add(current_call.task_id)
        return str(sum(confirm("More?") for _ in range(12)))

    host.answer = lambda question: YES
    assert host.text("job") == "12"
    assert len(ids) == 1 and None not in ids


def test_slow_job_gives_its_id_and_wait_for_task_gives_its_result(app, mcp, host, gate):
    app.config["MCP_TASK_WAIT"] = 0.05

    @mcp.tool(task=True)
    def job() -> Report:
        gate.wait(PATIENCE)
        return Report(int(confirm("Sure?")))

    handle = host.call("job")
    id = handle["structuredContent"]["task_id"]
    assert handle["structuredContent"] == {
        "task_id": id,
        "status": "working",
        "message": text_of(handle),
    }
    assert "isError" not in handle
    assert f'wait_for_task with task_id "{id}"' in text_of(handle)
    assert "Do not call job again" in text_of(handle)
    assert host.call("wait_for_task", {"task_id": id}) == handle
    gate.set()
    host.answer = lambda question: YES

    def wait():
        return host.call("wait_for_task", {"task_id": f' "{id.upper()}" '})["structuredContent"]

    eventually(lambda: wait() == {"rows": 1})
    assert "already completed" in host.text("cancel_task", {"task_id": id})


def test_server_with_no_thread_to_spare_gives_the_id_at_once(app, mcp, host, queue):
    app.config.update(MCP_MAX_STREAMS=0, MCP_TASK_WAIT=3600)
    mcp.tool(lambda: "done", name="job", task=True)
    id = host.call("job")["structuredContent"]["task_id"]
    mcp.run_task(id)
    assert host.text("wait_for_task", {"task_id": id}) == "done"


def test_cancel_task_stops_a_job_and_an_unknown_id_is_told_to_the_model(app, mcp, host, queue):
    app.config["MCP_TASK_WAIT"] = 0
    ran = []
    mcp.tool(lambda: ran.append(1), name="job", task=True)
    named = {"task_id": host.call("job")["structuredContent"]["task_id"]}
    result = host.call("cancel_task", named)
    told = {**named, "status": "cancelled", "message": text_of(result)}
    assert result["structuredContent"] == told
    mcp.run_task(named["task_id"])
    assert (host.failure("wait_for_task", named), ran) == ("The task was cancelled.", [])
    for tool in ("wait_for_task", "cancel_task"):
        assert "is not found" in host.failure(tool, {"task_id": "nope"})


def test_required_task_refuses_such_a_client(mcp, host, queue):
    mcp.tool(lambda: "done", name="required", task="required")
    mcp.tool(lambda: start_task(required=True), name="deferred", task="deferred")
    for name in ("required", "deferred"):
        assert host.error("tools/call", {"name": name})["code"] == -32021
    assert queue == []


def test_every_client_gets_one_list_where_only_a_required_task_has_an_output_schema(
    mcp, modern, client
):
    def job() -> Report: ...

    for mode in (True, "deferred", "required"):
        mcp.tool(job, name=str(mode), task=mode)
    tools = modern.result("tools/list")["tools"]
    assert tools == client.host.result("tools/list")["tools"]
    assert {tool["name"]: "outputSchema" in tool for tool in tools} == {
        **dict.fromkeys(["True", "deferred", "wait_for_task", "cancel_task"], False),
        "required": True,
    }


@pytest.mark.slow
def test_client_that_leaves_before_it_has_the_id_cancels_the_job(mcp, post, gate):
    cancelled = threading.Event()

    @mcp.tool(task=True)
    def job():
        yield Progress(1)
        eventually(lambda: current_call.cancelled)
        cancelled.set()

    message = call("job", meta={"progressToken": 1})
    chunks = post(message, environ_overrides={"mcpflask.threads": 10}).chunks()
    eventually(lambda: b"progress" in next(chunks))
    chunks.close()
    assert cancelled.wait(PATIENCE)


def test_2025_call_that_gives_up_on_a_question_leaves_no_task_waiting(app, mcp, make_host):
    app.config["MCP_MAX_TASKS_PER_CALLER"] = 1
    mcp.tool(lambda: str(confirm("Sure?")), name="job", task=True)
    host = make_host("http", LEGACY)
    host.answer = lambda question: {"action": "nonsense"}
    assert "no usable answer" in host.failure("job")
    host.answer = lambda question: YES
    assert host.text("job") == "True"


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_client_that_cannot_answer_is_told_as_in_a_direct_call(mcp, make_host, revision):
    mcp.tool(lambda: confirm("Sure?"), name="job", task=True)
    mcp.tool(lambda: confirm("Sure?"), name="direct")
    host = make_host("http", revision)
    host.capabilities = {}
    job, direct = ({**host.send("tools/call", {"name": one}), "id": 0} for one in ("job", "direct"))
    assert job == direct


def test_later_client_that_cannot_answer_is_not_sent_the_question(mcp, client, make_host):
    mcp.tool(lambda: confirm("Sure?"), name="job", task=True)
    id = client.start("job")
    client.settled(id)
    later = make_host("http", MODERN)
    later.capabilities = {}
    assert "needs a client with elicitation" in later.text("wait_for_task", {"task_id": id})
