"""The subscriptions of an assistant that has signed in follow its grant, and not its token."""

import pytest
from events.receiver import subscription
from flask_login import LoginManager, UserMixin, current_user, login_required, login_user
from oauth_client import RESOURCE, Assistant

from mcpflask import Identity


class User(UserMixin):
    def __init__(self, id):
        self.id = id


@pytest.fixture
def outage():
    return []


@pytest.fixture
def browser(app, mcp, users, outage, receiver):
    """Ann's, whose assistant has subscribed."""
    app.config.update(MCP_OAUTH_RESOURCE=RESOURCE, MCP_OAUTH_SCOPES="orders")
    LoginManager(app).user_loader(lambda id: 1 / 0 if outage else User(id) if id in users else None)
    app.add_url_rule("/login", "login", lambda: str(login_user(User("ann"))))

    @mcp.event(scopes="orders")
    def order_placed(id, /, note: str = ""):
        return {"id": id, "seen_by": current_user.id}

    mcp.sign_in(login_required(lambda: Identity(current_user.id, scopes=users[current_user.id])))
    browser = app.test_client()
    browser.get("/login")
    client = mcp.test_client(token=Assistant(app, browser).sign_in()["access_token"])
    client.request("events/subscribe", subscription(receiver.url, arguments={"note": "<b>"}))
    return browser


def test_a_subscription_outlives_its_access_token(browser, receiver, emit, deliver, later):
    later(7200), emit(1), deliver()
    assert receiver.events[0]["data"] == {"id": 1, "seen_by": "ann"}


def test_an_outage_of_the_user_loader_loses_nothing(
    browser, receiver, emit, deliver, later, outage
):
    outage.append(True), emit(1), deliver()
    assert receiver.ids() == []
    outage.clear(), later(1), deliver()
    assert receiver.ids() == [1]


@pytest.mark.parametrize("how", ["revoked", "revoked unheard", "demoted", "gone"])
def test_who_has_lost_access_gets_nothing_more(
    app, mcp, browser, receiver, emit, deliver, users, service, how
):
    emit(1)
    if how == "revoked unheard":
        mcp._app_state(app).on_grants_ended.clear()
    if how == "gone":
        users.clear()
    elif how == "demoted":
        users["ann"] = ""
    else:
        mcp.revoke("ann")
    assert (service().store.find() == []) == (how == "revoked")
    deliver()
    assert (receiver.attempts, service().store.find()) == ([], [])


def test_the_connections_page_shows_what_an_assistant_listens_to(browser):
    page = browser.get("/mcp/oauth/connections").text
    assert "Listens to order_placed (note: &#34;&lt;b&gt;&#34;)" in page
