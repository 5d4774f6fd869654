"""Why a view's answer is an error. Every reason is in `find_error`.

Anything else is a result, which gives what the view answered and claims no more: a redirect or a
page follows a save and a refusal alike.
"""

import json
import re
from typing import Any

from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from ...schemas.interface import Output, ValidationError
from ...wire.codec import encode
from ...wire.errors import ToolError
from .responses import (
    MAX_MESSAGE,
    StatusError,
    is_page,
    plain_text,
    status_line,
    text_or_bytes,
    to_status_error,
)
from .visit import Visit, query_of

REDIRECTS = (301, 302, 303, 307, 308)
ERROR_CATEGORY = re.compile(r"error|danger|fail", re.IGNORECASE)
# How the path or the endpoint of a login page ends.
LOGIN = re.compile(r"(^|[/._-])((log|sign)[_-]?(in|on)|sso|authorize)(\.\w+)?/?$", re.IGNORECASE)
# The views that lead to the login page when they have worked.
LEADS_TO_LOGIN = re.compile(r"/(register|sign[_-]?up|(log|sign)[_-]?out|reset)", re.IGNORECASE)
# Where an API puts the words of an error.
MESSAGE_KEY = re.compile(r"messages?|msg|errors?|details?|reason|error_\w+|loc")


def find_error(
    response: Response, visit: Visit | None, redirects: bool | None, output: Output | None = None
) -> Exception | None:
    """Return why a view's answer is an error, or None if it is not known to be one."""
    if visit is None:
        return to_status_error(response) if response.status_code >= 300 else None
    if error := find_refusal(response, visit):
        return error
    status = response.status_code
    target = response.location if status >= 300 else None
    redirected = status in REDIRECTS
    # Of several forms in a page, one that was sent nothing has errors that are not the caller's.
    drawn = visit.forms.values()
    sent = [one for one in drawn if one.was_sent] or (drawn if visit.is_write else ())
    faults = [fault for one in sent for fault in one.faults]
    if faults and not redirected and status < 500:
        cause = f"The form was refused: {ValidationError(faults)}."
    elif (status >= 300 or visit.raised) and not redirected:
        return _status_error(response, visit, output)
    elif visit.flashed_error or any(ERROR_CATEGORY.search(str(one)) for one, _ in visit.flashes):
        where = f", and redirected to {target}" if redirected else ""
        cause = f"The view reported an error{where}."
    elif redirected and not (visit.is_write if redirects is None else redirects):
        where = f"the app redirected to {target}, which was not followed."
        return StatusError(status, describe(f"{status_line(status)}: {where}", visit))
    elif visit.unread:
        cause = (
            f"The view ran without {', '.join(map(repr, visit.unread))}, because it never read "
            f"that from its request. It answered {status_line(status)}"
            + (f", to {target}." if redirected else ".")
            + (" Check what has changed before you try again." if visit.is_write else "")
        )
    else:
        return None
    return ToolError(describe(cause, visit))


def find_refusal(response: Response, visit: Visit) -> ToolError | None:
    """Return the error for a request that was turned away, or sent on to be repeated elsewhere."""
    status = response.status_code
    if visit.wanted_login:
        cause = f"The app wants {visit.wanted_login} for this, and the caller has none."
        return StatusError(401, describe(cause, visit))
    if status not in REDIRECTS:
        return None
    target = response.location or ""
    # A hook may make the view's own address absolute, or add to its query.
    first = visit.first_target
    if not visit.from_view or first is None or visit.path_of(target) != visit.path_of(first):
        cause = f"One of the app's hooks or error handlers redirected to {target}."
    elif _is_login(target, visit):
        cause = f"The app wants a step such as a login first, and redirected to {target}."
    elif status in (307, 308):
        cause = f"The view asked for the request to be repeated at {target}, and it was not."
    else:
        return None
    return StatusError(status, describe(f"{status_line(status)}: {cause}", visit))


def describe(text: str, visit: Visit) -> str:
    """Return `text`, followed by a line for each flashed message."""
    return "\n".join(filter(None, [text, flashed_text(visit)]))


def flashed_text(visit: Visit) -> str:
    """Return a line for each flashed message."""
    return "\n".join(
        f"Message{'' if category == 'message' else f' ({category})'}: {plain_text(message)}"
        for category, message in visit.flashes
    )[:MAX_MESSAGE]


def _is_login(target: str, visit: Visit) -> bool:
    """Whether `target` is a login page, or any step that will lead back to this URL."""
    values = query_of(target).values()
    if any(back.startswith(("/", "http")) and visit.is_this_url(back) for back in values):
        return True
    if LEADS_TO_LOGIN.search(visit.request.path):
        return False
    # In `/users/<name>`, "login" would be somebody's name.
    rule, _ = visit.route_of(target)
    names = [rule.rule, str(rule.endpoint)] if rule else [visit.path_of(target) or ""]
    return any(map(LOGIN.search, names))


def _status_error(response: Response, visit: Visit, output: Output | None) -> Exception:
    """Return the error for a failing status, in the words that the app's other clients get."""
    status, raised = response.status_code, visit.raised
    aborted = raised if isinstance(raised, HTTPException) else None
    if status < 300:
        # An error handler that forgot its status has still answered an error.
        status = (aborted and aborted.code) or 500
    retry = f"Retry-After: {after}" if (after := response.headers.get("Retry-After")) else ""
    if aborted and status < 500 and response.mimetype == "text/html":
        # The description says more than a page that was made for every such status.
        if not (visit.flashes or retry):
            return aborted
        message = to_status_error(aborted).message
    else:
        body = text_or_bytes(response)
        text = body.strip() if isinstance(body, str) else ""
        if text and is_page(response):
            from .markdown import page_text

            text = page_text(text)
        elif text and output and response.is_json:
            try:
                kept = _messages_in(json.loads(text), status in (400, 422))
            except ValueError:
                kept = None
            text = encode(kept).decode() if kept else ""
        message = ": ".join(filter(None, [status_line(status), text[:MAX_MESSAGE]]))
    return StatusError(status, describe("\n".join(filter(None, [message, retry])), visit))


def _messages_in(value: Any, is_invalid: bool) -> Any:
    """Return only the messages of an error, which may come with a record that `output=` cuts.

    :param is_invalid: Whether it refuses the arguments, and so may have messages by field.
    """
    if isinstance(value, list):
        return list(filter(None, (_messages_in(item, is_invalid) for item in value)))
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, one in value.items():
        if is_invalid and (key in ("errors", "messages") or _is_about_fields(one)):
            kept[key] = one
        elif MESSAGE_KEY.fullmatch(key):
            kept[key] = _messages_in(one, is_invalid)
    return kept


def _is_about_fields(value: Any) -> bool:
    # marshmallow and WTForms give each field a list of sentences.
    if isinstance(value, dict):
        return all(map(_is_about_fields, value.values()))
    return isinstance(value, list) and all(isinstance(v, str) and " " in v for v in value)
