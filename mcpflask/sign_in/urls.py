"""The rules for a client's URLs: its redirect addresses, its id, and the resource that it names."""

import re
from ipaddress import IPv6Address
from urllib.parse import parse_qs, urlsplit

from ..config import LOOPBACK
from ..public_fetch import DEFAULT_PORTS

MAX_URL_LENGTH = 1000
# Only what a browser and urlsplit read alike: no userinfo, fragment, backslash or escaped host.
# Werkzeug cannot send a Location whose host has an empty or overlong label.
PLAIN_URL = re.compile(
    r"(?P<site>https?://(([\w-]{1,63}\.)*[\w-]{1,63}\.?|\[(?P<ipv6>[0-9A-Fa-f:]+)\]))"
    r"(:\d{1,5})?(?P<rest>[/?][\w.~!$&'()*+,;=:@%/?\[\]-]*)?",
    re.ASCII,
)
# These would come ahead of ours in the response. A forged `iss` lets one server pass for another.
RESPONSE_PARAMETERS = {"code", "state", "iss", "error"}


def _is_plain(url: str) -> bool:
    match = PLAIN_URL.fullmatch(url) if len(url) <= MAX_URL_LENGTH else None
    try:
        if match and match["ipv6"]:
            IPv6Address(match["ipv6"])
        return match is not None and urlsplit(url).port != 0
    except ValueError:
        return False


def is_loopback(url: str) -> bool:
    """Whether `url` leads to the computer of whoever opens it."""
    return urlsplit(url).hostname in LOOPBACK


def is_redirect_uri(url: str) -> bool:
    """Whether a client may register `url`."""
    if not _is_plain(url) or not (url.startswith("https:") or is_loopback(url)):
        return False
    # Some clients' frameworks ignore a name's case, or split a query at a semicolon too.
    query = parse_qs(urlsplit(url).query.replace(";", "&"), keep_blank_values=True)
    return RESPONSE_PARAMETERS.isdisjoint(map(str.lower, query))


def redirect_matches(asked: str, registered: str) -> bool:
    """Whether they are the same, but for the port that a native app picks anew at each run."""
    if is_redirect_uri(asked) and is_loopback(asked):
        asked, registered = (PLAIN_URL.sub(r"\g<site>\g<rest>", url) for url in (asked, registered))
    return asked == registered


def is_document_url(client_id: str) -> bool:
    """Whether `client_id` is a URL that a Client ID Metadata Document may have."""
    if not _is_plain(client_id) or not client_id.startswith("https:"):
        return False
    steps = urlsplit(client_id).path.lower().replace("%2e", ".").split("/")
    return any(steps) and {".", ".."}.isdisjoint(steps)


def names_resource(asked: str, resource: str) -> bool:
    """Whether `asked` is `resource`, but for a query, the host's case, a port or slash implied."""
    try:
        return _canonical(asked) == _canonical(resource)
    except ValueError:
        return False


def _canonical(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    port = parts.port or DEFAULT_PORTS.get(parts.scheme)
    path = parts.path.rstrip("/")
    return parts.scheme, parts.username, parts.hostname, port, path, "#" in url
