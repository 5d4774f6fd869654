"""The pages that a user sees: consent, and the list of connected assistants."""

import hashlib
import math
import re
import secrets
import time
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any
from urllib.parse import urlsplit

from authlib.common.urls import add_params_to_uri
from authlib.oauth2 import OAuth2Error
from flask import Response, current_app, make_response, redirect, render_template, request, session
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, URLSafeTimedSerializer
from werkzeug.exceptions import HTTPException

from ..app_state import AppState
from ..identity import Identity, has_expired
from ..registry.entries import Entry
from ..runtime.call import CONTEXT_KEY, CallContext
from ..runtime.encryption import derive_key, secret_keys
from ..runtime.transport import Transport
from ..wire.codec import Json, drop_none, encode
from ..wire.errors import HTTPProtocolError
from .clients import Client, DocumentWithheld, fetch_client, readable_name, unchecked_client
from .logins import display_name
from .protocol import Request
from .state import SignIn
from .store import Grant
from .tables import CODE, hash_secret
from .urls import is_document_url, is_loopback

FORM_SALT = "mcpflask.sign_in.form"
FORM_SESSION_KEY = "_mcpflask_form"
FORM_SECONDS = 3600
# Some hosts ask every server for these, which are OpenID Connect's.
OPENID_SCOPES = {"openid", "email", "profile"}
# Our own tools and the pages of chat views, which give no access that another entry does not.
PLUMBING = re.compile(r"ui://|(wait_for_task|cancel_task|search_tools|call_(read|write)_tool)$")


def authorize(sign_in: SignIn, identity: Identity) -> ResponseReturnValue:
    """Show the consent page, or send the user's answer to the client."""
    store, app_state = sign_in.store, sign_in.app_state
    asked = Request(request.args, sign_in.resource)
    if request.method != "POST":
        _fetch_document(sign_in, identity, asked)
    grant = sign_in.oauth.get_consent_grant(asked, end_user=identity)
    client, redirect_uri = grant.client, grant.redirect_uri or ""
    scopes, left_out = _grantable(app_state, identity, asked.payload.scope or "")
    shown = (identity.subject, asked.form, client.name, redirect_uri, scopes)
    request_hash = _hash(sign_in.resource, identity.subject, sorted(asked.form.items()))
    page = {"user": display_name(identity), "client": _describe(client, redirect_uri, scopes)}
    allows = request.form.get("decision") == "allow"
    if request.method == "POST":
        _check_form_token(*shown)
        consent = {
            "client_id": client.id,
            "client_name": client.name,
            "redirect_uri": redirect_uri,
            "scope": " ".join(scopes),
            "code_challenge": asked.form["code_challenge"],
        }
        store.answer(request_hash, consent | _new_grant(sign_in, identity) if allows else None)
    answer = store.find_answer(request_hash)
    if answer is None:
        access = _describe_access(app_state, identity, scopes)
        token = _make_form_token(*shown)
        return _render(sign_in, "consent", left_out=left_out, form_token=token, **page, **access)
    # A double click abandons the first response, so the second must lead to the client too.
    if request.method == "POST" and (answer.code_expires_at if allows else not answer.allowed):
        reply = {"code": _code_of(answer.id)} if allows else {"error": "access_denied"}
        # By `iss` a client tells its authorization servers apart (RFC 9207).
        reply |= drop_none({"state": asked.payload.state, "iss": sign_in.resource})
        return redirect(add_params_to_uri(redirect_uri, [*reply.items()]), 303)
    if request.method == "POST" and answer.id and not allows:
        sign_in.end_grants(id=answer.id)
        return _render(sign_in, "done", outcome="disconnected", **page)
    return _render(sign_in, "done", outcome="allowed" if answer.id else "denied", **page)


def connections(sign_in: SignIn, identity: Identity) -> ResponseReturnValue:
    """List the user's assistants, or disconnect one."""
    by_client: dict[str, list[Grant]] = {}
    for grant in sign_in.store.find_grants(subject=identity.subject):
        if (grant.code_expires_at or math.inf) > time.time():
            by_client.setdefault(grant.client_id, []).append(grant)
    rows = {client_id: _describe_row(sign_in, grants) for client_id, grants in by_client.items()}
    user = display_name(identity)
    if request.method != "POST":
        token = _make_form_token(identity.subject)
        return _render(
            sign_in, "connections", user=user, clients=[*rows.values()], form_token=token
        )
    _check_form_token(identity.subject)
    if client := rows.get(request.form.get("client_id", "")):
        sign_in.revoke(identity.subject, client["id"])
    # Not the list, where another row's button would now be under the pointer.
    return _render(sign_in, "done", outcome="disconnected", user=user, client=client)


PAGES = {"authorize": authorize, "connections": connections}


def serve_page(sign_in: SignIn, name: str) -> ResponseReturnValue:
    """Run one of PAGES for a user who has logged in.

    An error is shown and never redirected, because anyone can register a redirect address.
    """
    app = sign_in.app_state.app
    if fault := sign_in.fault:
        return _render(sign_in, "error", message=fault), 500
    answer = app.ensure_sync(sign_in.function)()
    # The app's hooks and its function were shown a GET.
    request.method = request.environ["REQUEST_METHOD"]
    if answer is not None and not isinstance(answer, Identity):
        return make_response(answer)
    if answer is None or has_expired(answer):
        message = "You are not logged in. Log in, and then try again."
        return _render(sign_in, "error", message=message), 401
    try:
        return PAGES[name](sign_in, answer)
    except OAuth2Error as error:
        message = error.get_error_description() or str(error.error)
        return _render(sign_in, "error", message=message), error.status_code
    except HTTPProtocolError as error:
        return _render(sign_in, "error", message=error.message), error.status, error.headers


def protect_page(response: Response) -> None:
    """Keep a page out of frames and caches, and its address from other sites."""
    response.headers["X-Frame-Options"] = "DENY"
    # A policy of its own, so that it holds beside whatever policy the app sets.
    response.headers.add("Content-Security-Policy", "frame-ancestors 'none'")
    response.headers["Cache-Control"] = "no-store"
    response.headers["Referrer-Policy"] = "same-origin"
    # An app's CORS for all its routes would let another site read the form's token.
    response.headers.remove("Access-Control-Allow-Origin")


def _fetch_document(sign_in: SignIn, identity: Identity, asked: Request) -> None:
    """Store the client's metadata document, if it has one and ours is not fresh."""
    if not is_document_url(url := asked.payload.client_id or ""):
        return
    known = sign_in.store.find_client(url)
    if known and known.fresh_until > time.time():
        return
    sign_in.count_new_client(f"as {identity.subject}")
    try:
        client = fetch_client(url)
    except OAuth2Error as error:
        current_app.logger.warning("MCP client %s: %r", url, error.__cause__ or error.description)
        has_copy = known and known.fresh_until
        stand_in = known if has_copy else unchecked_client(url, asked.payload.redirect_uri or "")
        if not (stand_in and isinstance(error, DocumentWithheld)):
            raise
        client = stand_in
    sign_in.store.save_client(client)


def _entries(app_state: AppState) -> list[Entry]:
    catalog = app_state.catalog
    tables = (app_state.tools, catalog.resources, catalog.templates, catalog.events)
    entries: list[Entry] = [entry for table in tables for entry in list(table.values())]
    return [one for one in entries if not PLUMBING.match(one.listing.get("uri") or one.name)]


def _grantable(app_state: AppState, identity: Identity, scope: str) -> tuple[list[str], list[str]]:
    """Return the scopes asked for that the user holds, and those that are left out."""
    settings = app_state.settings
    held = settings.with_implied(identity.scopes)
    known = held.union(settings.oauth_scopes, *(one.policy.scopes for one in _entries(app_state)))
    asked = set(scope.split()) - (OPENID_SCOPES - known) or set(settings.oauth_scopes)
    return sorted(asked & held), sorted(asked - held)


def _new_grant(sign_in: SignIn, identity: Identity) -> Json:
    """Return the columns of a new grant that are about its user."""
    grant_id = secrets.token_hex(16)
    lifetime = sign_in.app_state.settings.sign_in_grant_ttl
    return {
        "id": grant_id,
        "subject": identity.subject,
        **sign_in.logins.save(grant_id, identity),
        "claims": encode(dict(identity.claims)).decode(),
        "code_hash": hash_secret(_code_of(grant_id)),
        "expires_at": min(time.time() + lifetime, identity.expires_at or math.inf),
    }


def _code_of(grant_id: str) -> str:
    """Return a grant's code. It is derived, so that it can be sent again without being stored."""
    return CODE + derive_key(secret_keys(current_app)[0], f"code.{grant_id}").hex()


def _describe(client: Client, redirect_uri: str, scopes: Iterable[str]) -> Json:
    """Return what a template knows of a client."""
    return {
        "id": client.id,
        "name": readable_name(client.name, redirect_uri),
        "publisher": urlsplit(client.id).hostname if client.fresh_until else None,
        "redirect_host": urlsplit(redirect_uri).hostname,
        "is_local": is_loopback(redirect_uri),
        "scopes": sorted(scopes),
    }


def _describe_row(sign_in: SignIn, grants: list[Grant]) -> Json:
    """Return what the connections page knows of one client's grants."""
    newest, used_at = grants[-1], max(grant.used_at or 0 for grant in grants)
    known = sign_in.store.find_client(newest.client_id)
    client = Client(
        newest.client_id, newest.client_name, (), None, known.fresh_until if known else 0
    )
    scopes = {scope for grant in grants for scope in grant.scope.split()}
    ids = [grant.id for grant in grants]
    return {
        **_describe(client, newest.redirect_uri, scopes),
        "since": datetime.fromtimestamp(grants[0].created_at, timezone.utc),
        "last_used": datetime.fromtimestamp(used_at, timezone.utc) if used_at else None,
        "notes": [note for describe in sign_in.app_state.grant_notes for note in describe(ids)],
    }


def _describe_access(app_state: AppState, identity: Identity, scopes: list[str]) -> Json:
    """Return in words what a token with `scopes` can read, and what it can change."""
    held = app_state.settings.with_implied(frozenset(scopes))
    # A guard may ask who calls.
    context = request.environ[CONTEXT_KEY] = CallContext(app_state, Transport({}, None))
    context.identity = Identity(identity.subject, scopes=held, claims=identity.claims)
    try:
        entries = [e for e in _entries(app_state) if e.policy.scopes <= held and _may_pass(e)]
    finally:
        del request.environ[CONTEXT_KEY]
    access: Json = {"reads": [], "changes": []}
    for entry in entries:
        listing = entry.listing
        reads = entry.kind != "Tool" or listing.get("annotations", {}).get("readOnlyHint")
        summary = " ".join(str(listing.get("description", "")).partition("\n\n")[0].split())
        words = listing.get("title") or summary.partition(". ")[0].rstrip(".") or entry.name
        access["reads" if reads else "changes"].append(str(words))
    return access


def _may_pass(entry: Entry) -> bool:
    try:
        return all(current_app.ensure_sync(guard)() for guard in entry.policy.when)
    # One that needs a real call may pass there, and the page must not promise too little.
    except Exception as error:
        return not isinstance(error, HTTPException)


def _make_form_token(*shown: object) -> str:
    """Return a token that shows this browser's user was given this page, with `shown` on it."""
    session.setdefault(FORM_SESSION_KEY, secrets.token_hex(16))
    return _serializer().dumps(_hash(session[FORM_SESSION_KEY], request.endpoint, *shown))


def _check_form_token(*shown: object) -> None:
    try:
        signed = _serializer().loads(request.form.get("form_token", ""), max_age=FORM_SECONDS)
    except BadData:
        signed = None
    if signed != _hash(session.get(FORM_SESSION_KEY), request.endpoint, *shown):
        cause = "This form is out of date, or did not come from this site."
        raise HTTPProtocolError(403, f"{cause} Go back, reload the page and try again.")


def _serializer() -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(secret_keys(current_app)[::-1], FORM_SALT)


def _hash(*values: object) -> str:
    return hashlib.sha256(encode(values)).hexdigest()


def _render(sign_in: SignIn, page: str, **variables: Any) -> str:
    app_state = sign_in.app_state
    server = app_state.info.get("title") or app_state.name
    words = app_state.settings.oauth_scopes
    return render_template(f"mcpflask/{page}.html", server=server, scope_words=words, **variables)
