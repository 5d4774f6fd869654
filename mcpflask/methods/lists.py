"""The four list methods. A cursor is an offset, so any worker can go on from it."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from ..registry.entries import Entry, Resource
from ..registry.folder import Folder
from ..runtime.call import Call
from ..runtime.guards import has_scopes, visible_entries
from ..wire.codec import Json, as_json, drop_none, encode, short_repr
from ..wire.content import Link, fields_of
from ..wire.errors import INVALID_PARAMS, ProtocolError
from ..wire.messages import check_listing
from ..wire.revisions import LIST_FIELD
from ..wire.uri_templates import normalize_uri
from ..wire.values import holds_lazy
from .resources import match_uri


def write_cursor(method: str, offset: int) -> str:
    """Return the cursor for the page of `method` that starts at `offset`."""
    return urlsafe_b64encode(f"v1:{method}:{offset}".encode()).decode().rstrip("=")


def read_cursor(method: str, cursor: Any) -> int:
    """Return the offset in a client's cursor, or raise ProtocolError."""
    if cursor in (None, ""):
        return 0
    with suppress(ValueError):
        found = re.search(rb":([0-9]{1,9})$", urlsafe_b64decode(str(cursor)[:100] + "=="))
        if found and cursor == write_cursor(method, int(found[1])):
            return int(found[1])
    raise ProtocolError(
        INVALID_PARAMS, f"Invalid cursor {short_repr(cursor)}. Send the last nextCursor, or none."
    )


class ListCache(msgspec.Struct):
    """What has been encoded of one list for one revision, while its table stays as it is."""

    table: Mapping[Any, Entry]
    size: int
    # By id, each entry's listing.
    listings: dict[int, msgspec.Raw] = {}
    # By offset, the pages that are the same for every caller.
    pages: dict[int, Json] = {}


def list_page(call: Call, rewrite: Callable[[Json, str], Json] | None = None) -> Json:
    """Serve one page of any of the four lists.

    `rewrite` is given a copy of each listing and the client's revision, and returns what to list.
    Its work is kept, so that a client which needs it is served as fast as any other.
    """
    app_state, method, revision = call.app_state, call.method.name, call.client.protocol_version
    catalog, size = app_state.catalog, app_state.settings.page_size
    start = read_cursor(method, call.params.get("cursor"))
    table: Mapping[Any, Entry] = {
        "tools/list": app_state.tools,
        "prompts/list": catalog.prompts,
        "resources/list": catalog.resources,
        "resources/templates/list": catalog.templates,
    }[method]
    cache = app_state.list_caches.get((method, revision))
    if not (cache and cache.table is table and cache.size == len(table)):
        cache = app_state.list_caches[method, revision] = ListCache(table, len(table))
    templates = list(catalog.templates.values()) if method == "resources/list" else ()
    families = [template for template in templates if template.items]

    def for_client(listing: Json | None) -> Json | None:
        return rewrite(as_json(listing), revision) if rewrite and listing else listing

    def first_listed(entry: Entry) -> Json | msgspec.Raw | None:
        # A lazy string is in the language of this request.
        if holds_lazy(entry.listing):
            return for_client(entry.listing)
        cache.listings[id(entry)] = encoded = msgspec.Raw(encode(for_client(entry.listing)))
        return encoded

    page, personal = cache.pages.get(start), False
    if families or page is None:
        entries = list((app_state.listed_tools if method == "tools/list" else table).values())
        shown = visible_entries(call, entries)
        own = shown[start : start + size + 1]
        listed = [cache.listings.get(id(entry)) or first_listed(entry) for entry in own]
        personal = (
            bool(families)
            or any(entry.policy.when for entry in entries)
            or any(type(one) is dict for one in listed)
        )
        members = _members(call, families, shown, start) if families else ()
        found = list(islice(chain(listed, map(for_client, members)), size + 1))
        page = {
            LIST_FIELD[method]: msgspec.Raw(encode(list(filter(None, found[:size])))),
            "ttlMs": round(app_state.settings.list_ttl * 1000),
        }
        if found[size:]:
            page["nextCursor"] = write_cursor(method, start + size)
        # Only offsets that this server gives out are kept, or a client could fill its memory.
        if own and not (personal or start % size):
            cache.pages[start] = page
    return {**page, "cacheScope": "private" if personal or call.context.identity else "public"}


def _members(
    call: Call, families: list[Resource], fixed: list[Entry], start: int
) -> Iterator[Json | None]:
    """Yield the resources that each template's `items` lists, from the list's offset `start` on.

    Who may not read a member may not learn its name, whichever entry's guard says so. None keeps
    the place of a file that has just gone.
    """
    catalog = call.app_state.catalog
    shown = [*fixed, *visible_entries(call, catalog.templates.values())]
    readable = frozenset(id(entry) for entry in shown if has_scopes(call, entry))
    total = len(catalog.resources) + len(catalog.templates)
    guarded = len(readable) < total

    def may_read(uri: str) -> bool:
        owner = match_uri(call, normalize_uri(uri))[0] if guarded else None
        return owner is None or id(owner) in readable

    skip = max(0, start - len(fixed))
    for family in families:
        items = family.items
        if items is None or id(family) not in readable:
            continue
        if isinstance(items, Folder):
            scan, key = items.scan(again=not start), (readable, total)
            if key not in scan.readable:
                scan.readable[key] = [
                    one for one in scan.paths if not guarded or may_read(items.uri(one))
                ]
            paths = scan.readable[key]
            for index in range(skip, len(paths)):
                link = items.link(scan.root, paths[index])
                yield _member(family, link) if link else None
            skip = max(0, skip - len(paths))
            continue
        for link in call.app_state.app.ensure_sync(items)():
            if not isinstance(link, Link):
                raise TypeError(f"items= of {family.name!r} must give Links, not a {type(link)}.")
            if not may_read(fields_of(link)["uri"]):
                continue
            if skip:
                skip -= 1
            else:
                yield _member(family, link)


def _member(family: Resource, link: Link) -> Json:
    fields = {key: value for key, value in fields_of(link).items() if key != "type"}
    shared = drop_none({"mimeType": family.listing.get("mimeType")})
    if isinstance(family.items, Folder):
        return {**shared, **fields}
    listing: Json = as_json({**shared, **fields})
    check_listing(listing)
    return listing
