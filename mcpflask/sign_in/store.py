"""One server's clients, grants and tokens in the database."""

import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import Connection

from ..database.engine import Database
from ..wire.codec import Json
from .clients import Client
from .tables import answers, clients, grants, hash_secret, tokens

CODE_SECONDS = 120
ANSWER_SECONDS = 24 * 3600
# Registration needs no login, so the clients that no user has allowed are few and go soon.
UNUSED_CLIENT_SECONDS = 7 * 24 * 3600
MAX_UNUSED_CLIENTS = 10_000
# A host keeps its client id, and cannot tell from the browser's error page that it is gone.
USED_CLIENT_SECONDS = 365 * 24 * 3600

# A row of `grants`, or one of FIND_TOKEN.
Grant = Any
FIND_TOKEN = (
    select(grants.c.id, grants.c.subject, grants.c.client_id, grants.c.claims, grants.c.used_at)
    .add_columns(grants.c.login_id, grants.c.login, tokens.c.scope, tokens.c.expires_at)
    .join_from(tokens, grants, tokens.c.grant_id == grants.c.id)
    .where(tokens.c.hash == bindparam("hash"), grants.c.server == bindparam("server"))
)


class Store:
    """The rows of `server`. Every method may raise DatabaseDown."""

    def __init__(self, database: Database, server: str) -> None:
        self.database = database
        self._server = server
        self._dialect: Any = sqlite if database.is_sqlite else postgresql
        self._own_clients = clients.c.server == server
        self._own_grants = grants.c.server == server

    def find_client(self, client_id: str) -> Client | None:
        """Return a client that has registered, or whose document was fetched."""
        query = select(clients).where(
            self._own_clients, clients.c.id == client_id, clients.c.expires_at > time.time()
        )
        for row in self.database.rows(query, {}):
            return Client(row.id, row.name, row.redirect_uris, row.secret_hash, row.fresh_until)
        return None

    def save_client(self, client: Client) -> None:
        """Add a client, or renew what is known of one."""
        self._prune()
        fields = asdict(client)
        expires_at = time.time() + UNUSED_CLIENT_SECONDS
        save = self._dialect.insert(clients).values(
            server=self._server, used=False, expires_at=expires_at, **fields
        )
        unused = (self._own_clients, ~clients.c.used)
        newest = select(clients.c.expires_at).where(*unused).order_by(clients.c.expires_at.desc())
        first_too_many = newest.offset(MAX_UNUSED_CLIENTS).limit(1).scalar_subquery()
        with self.database.write() as connection:
            connection.execute(
                save.on_conflict_do_update(index_elements=["server", "id"], set_=fields)
            )
            connection.execute(
                delete(clients).where(*unused, clients.c.expires_at <= first_too_many)
            )

    def find_answer(self, request_hash: str) -> Any:
        """Return None for an open request, or a row with its grant's id and code, if it has one."""
        query = (
            select(answers.c.grant_id.label("allowed"), grants.c.id, grants.c.code_expires_at)
            .outerjoin_from(answers, grants, answers.c.grant_id == grants.c.id)
            .where(answers.c.request_hash == request_hash)
        )
        return next(iter(self.database.rows(query, {})), None)

    def answer(self, request_hash: str, consent: Json | None) -> None:
        """Record the columns of a grant, or a denial, unless the request has its answer."""
        self._prune()
        now = time.time()
        add = self._dialect.insert(answers).values(
            request_hash=request_hash,
            grant_id=consent and consent["id"],
            expires_at=now + ANSWER_SECONDS,
        )
        stored = select(answers.c.grant_id).where(answers.c.request_hash == request_hash)
        with self.database.write() as connection:
            connection.execute(add.on_conflict_do_nothing())
            if consent is None or connection.scalar(stored) != consent["id"]:
                return
            connection.execute(
                insert(grants).values(
                    server=self._server,
                    code_expires_at=min(now + CODE_SECONDS, consent["expires_at"]),
                    created_at=now,
                    **consent,
                )
            )
            connection.execute(
                update(clients)
                .where(self._own_clients, clients.c.id == consent["client_id"])
                .values(used=True, expires_at=consent["expires_at"] + USED_CLIENT_SECONDS)
            )

    def find_grants(self, **columns: str) -> list[Grant]:
        """Return the grants that have not expired and have these values, the oldest first."""
        query = (
            select(grants)
            .where(self._own_grants, grants.c.expires_at > time.time())
            .where(*(grants.c[name] == value for name, value in columns.items()))
        )
        return self.database.rows(query.order_by(grants.c.created_at), {})

    def find_token(self, token: str) -> Grant | None:
        """Return a token's grant, with the token's `scope` and `expires_at`, even if it is past."""
        return self.database.find(FIND_TOKEN, {"hash": hash_secret(token), "server": self._server})

    def update_grant(self, grant_id: str, **values: object) -> None:
        """Set columns of a grant."""
        with self.database.write() as connection:
            connection.execute(update(grants).where(grants.c.id == grant_id).values(**values))

    def add_tokens(self, grant_id: str, new: Json, refresh_token: str | None) -> bool:
        """Store a token response in exchange for `refresh_token`, or else for the grant's code.

        Return False if that is spent or has expired.
        """
        self._prune()
        query = select(grants).where(grants.c.id == grant_id, grants.c.expires_at > time.time())
        with self.database.write() as connection:
            # Other workers wait to use the grant until this transaction ends.
            grant = connection.execute(query.with_for_update()).first()
            if grant is None or not _use_up(connection, grant, refresh_token):
                return False
            access = {
                "hash": hash_secret(new["access_token"]),
                "is_refresh": False,
                "scope": new["scope"],
                "expires_at": min(time.time() + new["expires_in"], grant.expires_at),
            }
            refresh = {
                "hash": hash_secret(new["refresh_token"]),
                "is_refresh": True,
                "scope": grant.scope,
                "expires_at": grant.expires_at,
            }
            connection.execute(insert(tokens).values(grant_id=grant_id), [access, refresh])
        return True

    def delete_grants(self, ids: list[str]) -> None:
        """Delete grants, without which their tokens are void."""
        with self.database.write() as connection:
            connection.execute(delete(grants).where(grants.c.id.in_(ids)))

    def _prune(self) -> None:
        now = time.time()
        ends = (clients.c.expires_at, grants.c.expires_at, grants.c.code_expires_at)
        with self.database.write() as connection:
            for column in (*ends, tokens.c.expires_at, answers.c.expires_at):
                connection.execute(delete(column.table).where(column <= now))


def _use_up(connection: Connection, grant: Grant, refresh_token: str | None) -> bool:
    """Record a use of a refresh token, or else of the grant's code. Return whether it works.

    A refresh token works until a successor is used, because the reply with that may have been lost.
    """
    now = time.time()
    if refresh_token is None:
        use = update(grants).where(grants.c.id == grant.id, grants.c.code_expires_at > now)
        return connection.execute(use.values(code_expires_at=None)).rowcount == 1
    own = tokens.c.hash == hash_secret(refresh_token)
    token = connection.execute(select(tokens).where(own)).first()
    if token is None or token.replaced_at is not None:
        return False
    if token.used_at is None:
        # Its twins go with its predecessor, or a thief could keep a line of tokens.
        others = (tokens.c.is_refresh, tokens.c.replaced_at.is_(None), ~own)
        replace = update(tokens).where(tokens.c.grant_id == grant.id, *others)
        connection.execute(replace.values(replaced_at=now))
        connection.execute(update(tokens).where(own).values(used_at=now))
    return True
