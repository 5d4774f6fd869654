"""What a redirect, a page and flashed messages tell the model."""

from dataclasses import dataclass

import pytest
from flask import abort, flash, get_flashed_messages, redirect, render_template_string, request
from flask.sessions import SecureCookieSession, SessionInterface
from flask_login import LoginManager, UserMixin, fresh_login_required, login_required
from flask_wtf import FlaskForm
from markupsafe import Markup
from wtforms import SubmitField


class Button(FlaskForm):
    submit = SubmitField()


@pytest.fixture(params=[{"form": Button}, {}], ids=["form", "no form"])
def serve(request, app, mcp):
    """Expose a function as the view of a POST to /act."""

    def serve(view):
        app.add_url_rule("/act", "act", view, methods=["POST"])
        mcp.expose("act", **request.param)

    return serve


@pytest.mark.parametrize("status", [301, 302, 303])
def test_a_redirect_gives_its_address_and_messages_and_claims_nothing(serve, modern, status):
    @serve
    def act():
        flash("You cannot follow yourself!")
        flash(Markup("See <a href='/help'>help</a>."), "info")
        return redirect("/user/ann?next=/other", status)

    assert modern.text("act") == (
        "The view redirected to /user/ann?next=/other\n"
        "Message: You cannot follow yourself!\nMessage (info): See help."
    )


def test_a_redirect_by_abort_or_to_the_same_page_is_a_result(serve, modern):
    serve(lambda: abort(redirect("/act?page=2&tab=")))
    assert modern.text("act") == "The view redirected to /act?page=2&tab="


@pytest.mark.parametrize(
    ("method", "options"),
    [("GET", {}), ("POST", {"redirects": False}), ("POST", {"form": Button, "redirects": False})],
)
def test_a_redirect_of_a_read_or_an_unwanted_one_is_an_error(app, mcp, modern, method, options):
    app.add_url_rule("/act", "act", lambda: redirect("/there", 302), methods=[method])
    mcp.expose("act", **options)
    assert modern.failure("act").startswith("302 Found: the app redirected to /there")


def test_a_redirect_of_a_read_is_a_result_if_that_is_asked_for(app, mcp, modern):
    app.add_url_rule("/act", "act", lambda: redirect("/there"))
    mcp.expose("act", redirects=True)
    assert modern.text("act") == "The view redirected to /there"


@pytest.mark.parametrize(
    "target",
    ["/auth/login", "/sign-in/", "/users/sign_in?a=1", "https://id.test/authorize", "/door"],
)
def test_a_redirect_to_the_login_is_an_error_without_next(app, serve, modern, target):
    app.add_url_rule("/door", "account.login", lambda: "")
    serve(lambda: redirect(target))
    assert f"such as a login first, and redirected to {target}" in modern.failure("act")


@pytest.mark.parametrize(
    ("path", "target"), [("/register", "/login"), ("/act", "/user/login"), ("/act", "/blogin")]
)
def test_what_only_looks_like_a_demand_for_a_login_is_a_result(app, mcp, modern, path, target):
    app.add_url_rule("/user/<name>", "user", lambda name: "")
    app.add_url_rule(path, "act", lambda: redirect(target), methods=["POST"])
    mcp.expose("act")
    assert modern.text("act") == f"The view redirected to {target}"


@pytest.mark.parametrize("status", [307, 308])
def test_a_request_to_repeat_the_post_is_an_error(serve, modern, status):
    serve(lambda: redirect("/new", status))
    assert "to be repeated at /new" in modern.failure("act")


@pytest.mark.parametrize("back", ["/act", "%2Fact%3Fa%3D1", "http%3A%2F%2Flocalhost%2Fact"])
def test_a_target_that_carries_this_url_is_an_error(serve, modern, back):
    serve(lambda: redirect(f"/login?return_to={back}"))
    assert "wants a step such as a login first" in modern.failure("act")


@pytest.mark.parametrize("category", ["error", "danger"])
def test_a_flashed_error_is_an_error(serve, modern, category):
    serve(lambda: flash("No stock.", category) or redirect("/cart"))
    assert modern.failure("act") == (
        f"The view reported an error, and redirected to /cart.\nMessage ({category}): No stock."
    )


@pytest.mark.parametrize("answer", ["<h1>Cart</h1>", {"a": 1}])
def test_a_flashed_error_is_an_error_whatever_the_body(serve, modern, answer):
    serve(lambda: flash("No stock.", "error") or answer)
    assert modern.failure("act") == "The view reported an error.\nMessage (error): No stock."


def test_a_page_in_answer_to_a_post_is_a_result_with_its_messages(serve, modern):
    serve(lambda: flash("Saved.") or render_template_string("<h1>Profile</h1>"))
    assert [one["text"] for one in modern.call("act")["content"]] == [
        "Message: Saved.",
        "# Profile",
    ]


def test_data_in_answer_to_a_post_is_read_as_usual(serve, modern):
    serve(lambda: flash("Hi") or {"messages": get_flashed_messages()})
    assert modern.call("act")["structuredContent"]["messages"] == ["Hi"]


def test_a_page_in_answer_to_a_get_is_no_error(app, mcp, modern):
    app.add_url_rule("/", "home", lambda: "<p>Home</p>")
    mcp.expose("home")
    assert modern.text("home") == "Home"


@pytest.mark.parametrize("by", ["before_request", "after_request", "errorhandler"])
def test_a_redirect_that_is_not_the_views_is_an_error(app, serve, modern, by):
    serve(lambda: redirect({}["missing"] if by == "errorhandler" else "/done"))

    def hook(given=None):
        return redirect("/terms") if request.path == "/act" else given

    (app.errorhandler(KeyError) if by == "errorhandler" else getattr(app, by))(hook)
    assert "hooks or error handlers redirected to /terms" in modern.failure("act")


@pytest.fixture
def logins(app):
    class User(UserMixin):
        id = "ann"

    # With this, nothing in the target shows that it is a login page.
    app.config["USE_SESSION_FOR_NEXT"] = True
    logins = LoginManager(app)
    logins.login_view = logins.refresh_view = "/login"
    logins.request_loader(lambda request: User() if "Authorization" in request.headers else None)
    return logins


@pytest.mark.parametrize(
    ("guard", "token", "cause"),
    [(login_required, None, "wants a login"), (fresh_login_required, "t", "wants a fresh login")],
)
def test_flask_logins_refusal_is_an_error(logins, serve, host, guard, token, cause):
    serve(guard(lambda: redirect("/done")))
    host.token = token
    assert cause in host.failure("act")


def test_a_form_behind_a_login_is_posted_only_by_a_user(app, mcp, logins, host, make_host):
    methods = []

    @app.route("/act", methods=["GET", "POST"])
    @login_required
    def act():
        methods.append(request.method)
        form = Button()
        return redirect("/") if form.validate_on_submit() else render_template_string("", form=form)

    mcp.expose("act", form=Button)
    assert "wants a login" in make_host("http", "2026-07-28").failure("act")
    host.token = "t"
    assert host.text("act") == "The view redirected to /"
    assert methods == ["GET", "POST"]


class OneStoredSession(SessionInterface):
    """A session on the server, which the user's browser shares."""

    def __init__(self, **stored):
        self.stored = stored

    def open_session(self, app, request):
        return SecureCookieSession(self.stored)

    def save_session(self, app, session, response):
        if session.modified:
            self.stored = dict(session)


@pytest.mark.parametrize("waiting", [[], [("error", "For the browser")]])
def test_flashes_never_pile_up_in_a_session(app, serve, host, waiting):
    app.session_interface = sessions = OneStoredSession(_flashes=list(waiting))
    serve(lambda: flash("Saved.") or redirect("/"))

    @app.after_request
    def remind(response):
        if request.path == "/act":
            flash("Confirm your address.")
        return response

    for _ in range(2):
        assert host.text("act").endswith("/\nMessage: Saved.\nMessage: Confirm your address.")
    assert sessions.stored.get("_flashes", []) == waiting


def test_a_view_that_does_not_redirect_leaves_no_flash_either(app, mcp, modern):
    app.session_interface = sessions = OneStoredSession()
    app.add_url_rule("/act", "act", lambda: flash("Saved.") or {}, methods=["POST"])
    mcp.expose("act")
    modern.text("act")
    assert "_flashes" not in sessions.stored


def test_a_form_of_a_plain_shape_has_its_redirect_as_a_result(app, mcp, modern):
    @dataclass
    class Rename:
        name: str

    app.add_url_rule("/act", "act", lambda: redirect(f"/{request.form['name']}"), methods=["POST"])
    mcp.expose("act", form=Rename)
    assert modern.text("act", {"name": "bo"}) == "The view redirected to /bo"


def test_a_refusal_keeps_the_reason_that_was_flashed(serve, modern):
    serve(lambda: flash("Not your post.") or abort(403, "No."))
    assert modern.failure("act") == "403 Forbidden: No.\nMessage: Not your post."


@pytest.mark.parametrize("answer", [lambda: "<form method=post></form>", lambda: redirect("/")])
def test_the_tutorials_flash_of_an_error_without_a_category_is_an_error(serve, modern, answer):
    @serve
    def act():
        error = "Title is required."
        flash(error)
        return answer()

    assert modern.failure("act").endswith(".\nMessage: Title is required.")


@pytest.mark.parametrize("category", ["message", "warning", "success"])
def test_a_form_that_is_drawn_with_a_plain_message_may_not_be_saved(serve, modern, category):
    serve(lambda: flash("Too late.", category) or "<form method=post></form>")
    said = modern.call("act")["content"][0]["text"]
    assert "Too late." in said
    assert said.endswith("It may not have saved.") == (category != "success")
