import runpy
import shutil

import pytest
from processes import EXAMPLE


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "for the tests alone")
    return runpy.run_path(str(EXAMPLE))["mcp"].test_client()


def test_search_ranks_the_page_that_is_about_the_query_first(client):
    found = client.call("search_docs", {"query": "matrices", "component": "algebra", "top_k": 1})
    assert (found.structured["query"], found.structured["component"]) == ("matrices", "algebra")
    (hit,) = found.structured["hits"]
    assert hit.keys() == {"component", "page", "title", "score", "snippet"}
    assert hit["page"] == "matrices"
    assert hit["snippet"] in " ".join(client.read("docs://algebra/matrices").text.split())


def test_search_without_a_component_asks_for_it(client):
    found = client.call("search_docs", {"query": "mean"}, answers=[{"component": "statistics"}])
    assert {hit["component"] for hit in found.structured["hits"]} == {"statistics"}


def test_without_a_secret_key_workers_share_a_private_random_one(tmp_path, monkeypatch):
    monkeypatch.delenv("SECRET_KEY", raising=False)
    keys = []
    for folder in ("one", "one", "two"):
        (tmp_path / folder).mkdir(exist_ok=True)
        keys.append(runpy.run_path(shutil.copy(EXAMPLE, tmp_path / folder))["app"].secret_key)
    assert keys[0] == keys[1] != keys[2]
    assert (tmp_path / "one" / "instance" / "secret_key").stat().st_mode & 0o777 == 0o600
