"""Leases, lost workers, outages, expiry and limits, with the workers in this process."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import g
from processes import PATIENCE, eventually
from protocol import MODERN, text_of
from task_client import YES, TaskClient

from mcpflask import Identity, confirm, current_call
from mcpflask.database.engine import DatabaseDown
from mcpflask.tasks.service import get_service
from mcpflask.tasks.store import CLAIM
from mcpflask.tasks.tables import tasks


@pytest.fixture
def overrun(sql):
    """Moves one of a task's deadlines into the past."""
    return lambda id, column: sql(tasks.update().where(tasks.c.id == id).values({column: 1}))


@pytest.fixture
def lose_worker(service, overrun, monkeypatch):
    """Claims a task for a worker that is never heard of again, and has a poller find that."""
    monkeypatch.setattr("mcpflask.background.leases.DOUBT", 0)

    def lose_worker(id):
        claim = service().store.claim(CLAIM, {"task": id})
        overrun(id, "lease_until")
        service().poll()
        return claim

    return lose_worker


def test_task_that_is_delivered_many_times_at_once_runs_once(mcp, client, database, queue):
    runs = []
    mcp.tool(lambda: runs.append(1), name="job", task=True)
    id = client.start("job")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(mcp.run_task, [id] * 6))
    assert (client.get(id)["status"], runs) == ("completed", [1])


@pytest.mark.slow
def test_lease_is_renewed_while_a_job_runs(app, mcp, client, database, gate, service):
    app.config["MCP_TASK_LEASE"] = 0.3
    mcp.tool(lambda: str(gate.wait(PATIENCE)), name="job", task=True)
    id = client.start("job")
    first = eventually(lambda: service().store.get(id).lease_until)
    eventually(lambda: service().store.get(id).lease_until > first + 0.3)
    gate.set()
    assert client.text(id) == "True"


@pytest.fixture
def backlog(app, mcp, client, gate):
    """The ids of a job that holds the only thread and of three behind it, and the jobs that ran."""
    app.config["MCP_TASK_THREADS"] = 1
    runs = []

    @mcp.tool(task=True)
    def job(n: int) -> str:
        runs.append(n)
        gate.wait(PATIENCE)
        return str(n)

    ids = [client.start("job", {"n": n}) for n in range(4)]
    eventually(lambda: runs)
    return ids, runs


def test_busy_thread_runs_its_backlog_once_each_past_a_cancelled_task(
    database, backlog, client, gate, service
):
    ids, runs = backlog
    service().cancel(ids[2])
    gate.set()
    assert [client.text(ids[n]) for n in (0, 1, 3)] == ["0", "1", "3"]
    assert (sorted(runs), client.get(ids[2])["status"]) == ([0, 1, 3], "cancelled")


@pytest.mark.slow
def test_commit_that_fails_between_two_tasks_loses_neither(
    database, backlog, client, gate, service, monkeypatch
):
    ids, runs = backlog
    store, outages = service().store, [DatabaseDown()]
    claim = store._claim

    def fail_once(*arguments):
        claimed = claim(*arguments)
        if claimed and outages:
            raise outages.pop()
        return claimed

    monkeypatch.setattr(store, "_claim", fail_once)
    gate.set()
    assert [client.text(id) for id in ids] == ["0", "1", "2", "3"]
    assert (sorted(runs), outages) == ([0, 1, 2, 3], [])


def test_lost_task_fails_and_its_late_worker_writes_nothing(
    mcp, client, database, queue, lose_worker, service
):
    mcp.tool(lambda: "done", name="job", task=True)
    id = client.start("job")
    claim = lose_worker(id)
    assert "may have happened" in client.failure(id)
    service().store.finish(claim, {"state": "completed", "result": b"{}"})
    assert "may have happened" in client.host.failure("wait_for_task", {"task_id": id})


@pytest.mark.parametrize(("losses", "status"), [(3, "completed"), (4, "failed")])
def test_lost_idempotent_task_is_run_again_three_times_at_most(
    mcp, client, database, queue, lose_worker, losses, status
):
    mcp.tool(lambda: "done", name="job", task=True, idempotent=True)
    id = client.start("job")
    for _ in range(losses):
        lose_worker(id)
    mcp.run_task(id)
    task = client.get(id)
    assert (task["status"], "lost 4 times" in str(task)) == (status, status == "failed")
    eventually(lambda: queue == [id] * 4)


def test_poller_reaps_and_prunes_with_nobody_asking(
    mcp, client, database, queue, lose_worker, overrun, service
):
    mcp.tool(lambda: "done", name="job", task=True)
    lost, old, kept = (client.start("job") for _ in range(3))
    lose_worker(lost)
    for id in (old, kept):
        mcp.run_task(id)
    overrun(old, "expires_at")
    service().poll()
    states = [getattr(service().store.get(id), "state", None) for id in (lost, old, kept)]
    assert states == ["failed", None, "completed"]


@pytest.mark.slow
def test_run_sees_a_cancellation_that_came_through_another_process(mcp, client, database, other):
    began, left = threading.Event(), threading.Event()

    @mcp.tool(task=True)
    def job():
        began.set()
        eventually(lambda: current_call.cancelled)
        left.set()

    twin, client_of = other()
    twin.tool(job, task=True)
    id = client.start("job")
    assert began.wait(PATIENCE)
    client_of().cancel(id)
    assert left.wait(PATIENCE)


def test_cancellation_that_races_the_end_gives_one_answer_for_good(
    mcp, client, database, queue, service
):
    both = threading.Barrier(2, timeout=PATIENCE)
    mcp.tool(lambda: str(both.wait()), name="job", task=True)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            id = client.start("job")
            run = pool.submit(mcp.run_task, id)
            both.wait()
            won = service().store.cancel(id)
            first = client.get(id)
            run.result()
            client.cancel(id)
            last = client.get(id)
            assert first["status"] == last["status"] == ("cancelled" if won else "completed")
            assert first.get("result") == last.get("result")


def test_task_that_is_queued_or_unanswered_for_too_long_fails(mcp, client, queue, overrun):
    mcp.tool(lambda: confirm("Sure?"), name="job", task=True)
    queued, asking = client.start("job"), client.start("job")
    mcp.run_task(asking)
    for id in (queued, asking):
        overrun(id, "expires_at")
        mcp.run_task(id)
    assert "No worker took the task within 86400 s (MCP_TASK_TTL)" in client.failure(queued)
    assert "Nobody answered" in client.failure(asking)


def test_ended_task_is_kept_for_the_ttl_from_its_end_and_holds_no_credentials(
    mcp, client, queue, sql, overrun
):
    mcp.tool(lambda: "done", name="job", task=True)
    id = client.start("job")
    sql(tasks.update().values(created_at=time.time() - 3600))
    mcp.run_task(id)
    assert 90_000_000 <= client.get(id)["ttlMs"] < 91_000_000
    (row,) = sql(tasks.select())
    assert (row.credentials, row.call, row.rounds) == (None, None, None)
    overrun(id, "expires_at")
    assert client.host.error("tasks/get", {"taskId": id})["code"] == -32602


def test_caller_past_the_limit_is_refused_until_a_task_ends(app, mcp, make_host, database, queue):
    app.config["MCP_MAX_TASKS_PER_CALLER"] = 2
    mcp.authenticate(Identity)
    mcp.tool(lambda: "done", name="job", task=True)
    hosts = [TaskClient(make_host("http", MODERN), "ann").host for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        sent = list(pool.map(lambda host: host.send("tools/call", {"name": "job"}), hosts))
    errors = [one["error"] for one in sent if "error" in one]
    assert [(one["code"], "MCP_MAX_TASKS_PER_CALLER" in one["message"]) for one in errors] == [
        (-31429, True)
    ] * 4
    TaskClient(make_host("http", MODERN), "bo").start("job")
    mcp.run_task(queue[0])
    assert "taskId" in hosts[0].call("job")


def test_result_over_the_limit_is_refused_as_in_a_direct_call(app, mcp, client):
    app.config["MCP_MAX_RESULT_BYTES"] = 100
    mcp.tool(lambda: "x" * 200, name="job", task=True)
    assert "MCP_MAX_RESULT_BYTES" in text_of(client.settled(client.start("job"))["result"])


def test_queue_that_is_down_refuses_a_new_task_and_loses_no_answer(
    app, mcp, client, database, sql, overrun, service
):
    sent, down = [], [True]

    def enqueue(id):
        if down[0]:
            raise ConnectionError
        sent.append(id)

    app.config["MCP_TASK_QUEUE"] = enqueue
    mcp.tool(lambda: str(confirm("Sure?")), name="job", task=True)
    error = client.host.error("tools/call", {"name": "job"})
    assert (error["code"], "queue is down" in error["message"]) == (-31503, True)
    assert sql(tasks.select()) == []
    down[0] = False
    id = client.start("job")
    mcp.run_task(sent.pop())
    down[0] = True
    client.update(id, dict.fromkeys(client.get(id)["inputRequests"], YES))
    overrun(id, "offer_at")
    service().poll()
    down[0] = False
    for _ in range(3):
        service().poll()
    assert eventually(lambda: sent) == [id]
    mcp.run_task(id)
    assert client.text(id) == "True"


@pytest.mark.slow
def test_database_that_is_down_refuses_new_tasks_and_loses_no_running_one(
    app, mcp, client, postgres, gate
):
    app.config.update(MCP_DATABASE_URL=postgres.new_database(), MCP_TASK_LEASE=0.5)
    began, ended = threading.Event(), threading.Event()
    app.teardown_request(lambda error: current_call.task_id and ended.set())
    mcp.tool(lambda: began.set() or str(gate.wait(PATIENCE)), name="job", task=True)
    mcp.tool(lambda: "served", name="direct")
    id = client.start("job")
    assert began.wait(PATIENCE)
    postgres.stop()
    try:
        assert client.host.error("tools/call", {"name": "job"})["code"] == -31503
        assert client.host.error("tasks/get", {"taskId": id})["code"] == -31503
        assert client.host.text("direct") == "served"
        gate.set()
        assert ended.wait(PATIENCE)
    finally:
        postgres.start()
    assert client.text(id) == "True"


def test_task_whose_tool_a_deploy_has_removed_fails_by_name(mcp, client, queue, other):
    mcp.tool(lambda: "done", name="export", task=True)
    id = client.start("export")
    deployed, client_of = other()
    deployed.tool(lambda: "done", name="other", task=True)
    deployed.run_task(id)
    assert "no longer has 'export'" in client_of().failure(id)


@pytest.mark.slow
def test_each_process_takes_up_only_the_tasks_of_its_own_kind_and_caller(
    mcp, make_host, database, service, sql, other
):
    def serve(mcp):
        mcp.authenticate(Identity)
        mcp.tool(lambda: current_call.transport, name="job", task=True)

    serve(mcp)
    service().threads.stop()
    lanes = [("stdio", "ann"), ("http", "ann"), ("stdio", "bo")]
    ids = [TaskClient(make_host(kind, MODERN), token).start("job") for kind, token in lanes]
    sql(tasks.update().values(offer_at=1))
    for index, (kind, token) in enumerate(lanes):
        restarted, client_of = other()
        serve(restarted)
        client_of(kind, token).host.result("tools/list")
        eventually(lambda id=ids[index]: service().get(id).state == "completed")
        get_service(restarted._app_state(None)).threads.stop()
        assert {service().get(id).state for id in ids[index + 1 :]} <= {"queued"}


@pytest.mark.slow
def test_without_a_secret_key_a_stdio_task_lives_and_ends_with_its_process(
    app, mcp, make_host, service, other
):
    app.config.update(SECRET_KEY=None, MCP_TASK_LEASE=0.6, MCP_MAX_TASKS_PER_CALLER=1)
    mcp.tool(lambda: confirm("Sure?"), name="job", task=True)
    client = TaskClient(make_host("stdio", MODERN))
    id = client.start("job")
    client.settled(id)
    second, client_of = other()
    second.tool(lambda: confirm("Sure?"), name="job", task=True)
    client = client_of("stdio")
    # Each process has a quota of its own, which one that was killed cannot fill.
    client.start("job")
    first = service().store.get(id).lease_until
    eventually(lambda: service().store.get(id).lease_until > first + 0.6)
    assert client.get(id)["status"] == "input_required"
    service().threads.stop()
    eventually(lambda: client.get(id)["status"] == "failed")
    assert "Set SECRET_KEY" in client.failure(id)


def test_queue_is_called_in_the_app_context_of_the_call(app, mcp, client):
    tenants = []
    app.config["MCP_TASK_QUEUE"] = lambda task_id: tenants.append(g.tenant)
    app.before_request(lambda: setattr(g, "tenant", "acme"))
    mcp.tool(lambda: 1, name="job", task=True)
    client.start("job")
    assert tenants == ["acme"]
