import re

from protocol import ROOT


def versions(file, operator):
    text = (ROOT / file).read_text("utf-8")
    return dict(re.findall(rf"([\w-]+)(?:\[\w+\])?{operator}([\d.]+)$", text, re.M))


def test_ci_runs_on_the_oldest_version_of_each_dependency():
    assert versions("tox.ini", "==") == versions("setup.cfg", ">=") != {}
