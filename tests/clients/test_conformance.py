"""The official conformance suite, with every scenario that it has for each revision."""

import json
import shutil

import pytest
from processes import serving
from protocol import LEGACY, MODERN, ROOT

pytestmark = pytest.mark.timeout(600)

SCENARIOS = {MODERN: 40, LEGACY: 33}
PASSED_CHECKS = {MODERN: 152, LEGACY: 78}
# These are about ending a session with DELETE, which the specification lets a server refuse.
SKIPPED = {
    MODERN: set(),
    LEGACY: {"server-session-delete-accepted", "server-session-terminated-returns-404"},
}
SERVERS = {"gunicorn": ("gthread", 1), "three-workers": ("gthread", 3), "serve": ("serve", 1)}


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    """A fresh copy with no SECRET_KEY, so its workers have to agree on a key and a bus."""
    app = tmp_path_factory.mktemp("example") / "conformance_server.py"
    shutil.copy(ROOT / "examples" / app.name, app)
    kind, workers = SERVERS[request.param]
    with serving(kind, app, workers=workers, env={"SECRET_KEY": ""}) as served:
        yield served


@pytest.mark.parametrize("revision", SCENARIOS)
def test_every_scenario_passes_without_a_warning(server, revision, node_project, run, tmp_path):
    suite = node_project / "node_modules" / ".bin" / "conformance"
    options = ["--suite", "all", "--spec-version", revision, "-o", tmp_path]
    output = run(suite, "server", "--url", server.url, *options, check=False)
    scenarios = [json.loads(path.read_text("utf-8")) for path in tmp_path.glob("*/checks.json")]
    checks = [check for scenario in scenarios for check in scenario]

    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    assert not faults, json.dumps(faults, indent=2)
    assert len(scenarios) == SCENARIOS[revision], output
    assert {check["id"] for check in checks if check["status"] == "SKIPPED"} == SKIPPED[revision]
    assert f"Total: {PASSED_CHECKS[revision]} passed, 0 failed" in output
    assert "Traceback" not in server.log()
