"""A server that searches a small manual: `mcpflask --app examples/docs_assistant.py serve`."""

import math
import os
import re
import secrets
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from flask import Flask
from msgspec import Meta

from mcpflask import MCP, Complete, Embedded, Form, Header, Link, Progress, Streaming, ask, can_ask

Component = Literal["algebra", "units", "statistics"]

HERE = Path(__file__).parent
STOP_WORDS = {"a", "an", "and", "do", "how", "i", "in", "is", "it", "of", "the", "to", "what"}


def secret_key(folder: Path) -> str:
    """SECRET_KEY, or else a random key in a private file, which all workers then share."""
    if key := os.environ.get("SECRET_KEY"):
        return key
    folder.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder) as fresh, suppress(FileExistsError):
        fresh.write(secrets.token_hex(32))
        fresh.flush()
        # Of workers that start together one wins, and none sees the file half written.
        os.link(fresh.name, folder / "secret_key")
    return (folder / "secret_key").read_text()


app = Flask(__name__, instance_path=str(HERE.resolve() / "instance"))
app.config.from_prefixed_env()
app.secret_key = app.secret_key or secret_key(Path(app.instance_path))
mcp = MCP(
    app,
    name="docs-assistant",
    version="1.0.0",
    instructions="Search the manual with search_docs, then read a page as docs://COMPONENT/PAGE.",
)


def terms(text: str) -> list[str]:
    """The words of `text`, cut to a stem so that "matrices" finds "matrix"."""
    words = (word for word in re.findall(r"\w+", text.casefold()) if word not in STOP_WORDS)
    return [word.removesuffix("s")[:5] for word in words]


@dataclass
class Page:
    component: str
    name: str
    text: str

    def __post_init__(self) -> None:
        heading, *self.paragraphs = self.text.strip().split("\n\n")
        self.title = heading.removeprefix("# ")
        self.uri = f"docs://{self.component}/{self.name}"
        # A word in the title counts three times.
        self.counts = Counter(terms(self.text) + 2 * terms(self.title))


PAGES = {
    (path.parent.name, path.stem): Page(path.parent.name, path.stem, path.read_text("utf-8"))
    for path in sorted(HERE.glob("pages/*/*.md"))
}
PAGES_WITH = Counter(term for page in PAGES.values() for term in page.counts)


@dataclass
class Hit:
    component: str
    page: str
    title: str
    score: float
    snippet: str


@dataclass
class Found:
    query: str
    component: str | None
    hits: list[Hit]


@dataclass
class Choice:
    component: Component


def search(query: str, component: str | None) -> list[Hit]:
    """Pages by TF-IDF, best first."""
    wanted = set(terms(query))
    hits = []
    for page in PAGES.values():
        shared = wanted & page.counts.keys()
        if shared and component in (None, page.component):
            score = sum(
                (1 + math.log(page.counts[term])) * math.log(1 + len(PAGES) / PAGES_WITH[term])
                for term in shared
            )
            best = max(page.paragraphs, key=lambda text: len(wanted.intersection(terms(text))))
            snippet = " ".join(best.split())
            hits.append(Hit(page.component, page.name, page.title, round(score, 2), snippet))
    return sorted(hits, key=lambda hit: -hit.score)


@mcp.tool(read_only=True)
def search_docs(
    query: str, component: Component | None = None, top_k: Annotated[int, Meta(ge=1)] = 3
) -> Found:
    """Search the manual.

    Args:
        query: What to look for, in plain words.
        component: The part of the manual to search. If it is left out, the user is asked.
        top_k: The most hits to return.
    """
    # A client that cannot be asked gets hits from every component.
    if component is None and can_ask(Form):
        question = Form("Which component should I search?", Choice, key="component", stateless=True)
        component = ask(question).component
    return Found(query, component, search(query, component)[:top_k])


@mcp.tool(read_only=True)
def count_words() -> Streaming[dict[str, int]]:
    """Count the words in each component, reporting each page as it is read."""
    totals = dict.fromkeys(get_args(Component), 0)
    for done, page in enumerate(PAGES.values(), 1):
        totals[page.component] += len(page.text.split())
        yield Progress(done, total=len(PAGES), message=page.title)
    return totals


@mcp.tool(read_only=True)
def format_length(metres: float, region: Annotated[Literal["eu", "us"], Header("Region")]) -> str:
    """Write a length as readers in a region expect it.

    Args:
        metres: The length.
        region: Whose units to use. A gateway can route on it, as Mcp-Param-Region.
    """
    return f"{metres:g} m" if region == "eu" else f"{metres / 0.3048:g} ft"


def page_links():
    for page in PAGES.values():
        yield Link(page.uri, page.name, title=page.title)


def page_names(typed: str, chosen: dict[str, str]) -> list[str]:
    return [
        name
        for component, name in PAGES
        if name.startswith(typed) and chosen.get("component", component) == component
    ]


@mcp.resource(
    "docs://{component}/{page}",
    mime_type="text/markdown",
    items=page_links,
    ttl=3600,
    cache_scope="public",
)
def page(component: Component, page: Annotated[str, Complete(page_names)]) -> str | None:
    """One page of the manual."""
    found = PAGES.get((component, page))
    return found.text if found else None


@mcp.prompt
def explain(topic: str, component: Component | None = None):
    """Explain a topic from the manual's own pages.

    Args:
        topic: What to explain.
        component: The part of the manual to draw on.
    """
    pages = [PAGES[hit.component, hit.page] for hit in search(topic, component)[:2]]
    return [
        f"Explain {topic} to a newcomer. Use only these pages, and say if they fall short.",
        *(Embedded(page.uri, page.text, "text/markdown") for page in pages),
    ]


if __name__ == "__main__":
    mcp.run_stdio()
