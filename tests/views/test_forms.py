"""Posting to Flask-WTF views as a browser would."""

from datetime import date, datetime, time
from decimal import Decimal
from types import SimpleNamespace

import flask
import pytest
import wtforms as wtf
from flask import abort, flash, redirect, render_template_string, request, session
from flask_babel import Babel, lazy_gettext
from flask_wtf import CSRFProtect, FlaskForm, RecaptchaField
from flask_wtf.file import FileAllowed, FileField, FileRequired, FileSize, MultipleFileField
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markupsafe import Markup
from wtforms import validators as v

# WTForms 3.3 warns of the choices that most apps have, and that older versions need.
pytestmark = pytest.mark.filterwarnings("ignore:Passing SelectField choices:DeprecationWarning")

PAGE = '<form method="post">{% for field in form %}{{ field() }}{% endfor %}</form>'


class Address(wtf.Form):
    street = wtf.StringField()
    city = wtf.StringField(validators=[v.DataRequired()])


class Profile(FlaskForm):
    name = wtf.StringField("Your name", [v.DataRequired(), v.Length(2, 20)])
    bio = wtf.TextAreaField(description="Shown to all")
    age = wtf.IntegerField(validators=[v.Optional(), v.NumberRange(0, 150)])
    rate = wtf.DecimalField()
    public = wtf.BooleanField(default=True)
    team = wtf.SelectField(coerce=int, choices=[(1, "Red"), (2, "Blue")])
    tags = wtf.SelectMultipleField(choices=["a", "b", "c"])
    size = wtf.RadioField(choices=["S", "M"], default="S")
    born = wtf.DateField(format="%d/%m/%Y", validators=[v.Optional()])
    wakes = wtf.TimeField()
    seen = wtf.DateTimeLocalField(format="%Y-%m-%dT%H:%M")
    version = wtf.HiddenField()
    home = wtf.FormField(Address)
    phones = wtf.FieldList(wtf.StringField(validators=[v.Length(max=5)]), max_entries=3)
    submit = wtf.SubmitField("Save")


STORED = {
    "name": "Ann",
    "bio": '\n<b>"one"</b> &amp;\r\ntwo </textarea>',
    "age": 30,
    "rate": Decimal("1.50"),
    "public": True,
    "team": 2,
    "tags": ["a", "c"],
    "size": "M",
    "born": date(1990, 4, 3),
    "wakes": time(7, 30),
    "seen": datetime(2026, 1, 2, 3, 4),
    "version": "7",
    "home": {"street": "High St", "city": "Leeds"},
    "phones": ["1", "2"],
}


class Post(FlaskForm):
    text = wtf.StringField(validators=[v.DataRequired()])
    submit = wtf.SubmitField()


@pytest.fixture
def serve(app, mcp):
    """Expose a usual form view as `edit`, and return the list of what it has saved."""

    def serve(form_class, stored=None, page=PAGE, methods=("GET", "POST"), make=None, **options):
        saved = []

        @app.route("/edit", methods=methods)
        def edit():
            # As in many apps, a field that is not posted is lost.
            data = stored if request.method == "GET" else None
            form = (make or form_class)(data=data)
            if form.validate_on_submit():
                saved.append({k: one for k, one in form.data.items() if k != "csrf_token"})
                flash("Saved.")
                return redirect("/done")
            return render_template_string(page, form=form)

        mcp.expose("edit", form=form_class, **options)
        return saved

    return serve


def schema_of(host):
    return host.result("tools/list")["tools"][0]["inputSchema"]


def test_the_class_gives_the_schema_without_its_submit_field_or_token(serve, modern):
    serve(Profile)
    schema = schema_of(modern)
    fields = schema["properties"]
    assert list(fields) == [*STORED, "button", "clear"]
    assert "required" not in schema
    assert fields["name"] == {
        "type": "string",
        "description": "Your name. Required, unless the form already has a value.",
        "minLength": 2,
        "maxLength": 20,
    }
    assert fields["bio"] == {"type": "string", "description": "Shown to all"}
    assert fields["age"] == {"type": "integer", "minimum": 0, "maximum": 150}
    assert fields["public"] == {"type": "boolean", "default": True}
    assert fields["team"] == {
        "type": "integer",
        "enum": [1, 2],
        "description": 'Choices: "1" (Red), "2" (Blue).',
    }
    assert fields["tags"] == {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}}
    assert fields["size"] == {"type": "string", "enum": ["S", "M"], "default": "S"}
    assert fields["born"] == {"type": "string", "format": "date"}
    assert list(fields["home"]["properties"]) == ["street", "city"]
    assert fields["phones"]["maxItems"] == 3


def test_validators_are_published_and_a_passwords_default_is_not(serve, modern):
    class Account(FlaskForm):
        site = wtf.URLField(validators=[v.URL()])
        code = wtf.StringField(validators=[v.Regexp("[a-z]+$")])
        plan = wtf.StringField(validators=[v.AnyOf(["free", "paid"])])
        secret = wtf.PasswordField(default="hunter2")
        again = wtf.PasswordField(validators=[v.EqualTo("secret")])
        price = wtf.DecimalField(validators=[v.NumberRange(min=1)])
        month = wtf.MonthField()
        city = wtf.SelectField(choices={"UK": [("leeds", "Leeds")], "US": [("ny", "New York")]})
        number = wtf.StringField(render_kw={"readonly": True})

    serve(Account)
    fields = schema_of(modern)["properties"]
    assert fields["site"]["format"] == "uri"
    assert fields["code"]["pattern"] == "^(?:[a-z]+$)"
    assert fields["plan"]["enum"] == ["free", "paid"]
    assert fields["secret"] == {"type": "string"}
    assert fields["again"]["description"] == "Must equal secret."
    assert fields["price"]["description"] == "At least 1."
    assert fields["month"]["description"] == 'Such as "2026-03".'
    assert fields["city"]["enum"] == ["leeds", "ny"]
    assert "number" not in fields


def test_a_form_whose_constructor_takes_arguments_has_lazy_labels_as_text(app, serve, modern):
    Babel(app)

    class Rename(FlaskForm):
        name = wtf.StringField(lazy_gettext("New name"), description=lazy_gettext("Be brief"))
        tone = wtf.SelectField(choices=[("a", lazy_gettext("Warm"))])
        submit = wtf.SubmitField(lazy_gettext("Go"))

        def __init__(self, owner, **kwargs):
            super().__init__(**kwargs)

        def validate_name(self, field):
            if field.data == "root":
                raise v.ValidationError(lazy_gettext("That is taken."))

    saved = serve(Rename, make=lambda data: Rename("ann"))
    fields = schema_of(modern)["properties"]
    assert fields["name"]["description"] == "New name. Be brief"
    assert fields["tone"]["description"] == 'Choices: "a" (Warm).'
    assert "'name' is not valid: That is taken." in modern.failure("edit", {"name": "root"})
    modern.text("edit", {"name": "Bo"})
    assert saved == [{"name": "Bo", "tone": "a", "submit": True}]


def test_a_field_that_no_tool_can_fill_is_refused_by_name_at_registration(mcp):
    class Contact(FlaskForm):
        human = RecaptchaField()

    with pytest.raises(TypeError, match="field 'human' of Contact is a RecaptchaField"):
        mcp.expose("contact", form=Contact)


@pytest.mark.parametrize("csrf", ["form", "CSRFProtect", "off"])
def test_an_edit_of_one_field_keeps_the_others(app, serve, host, csrf):
    app.config["WTF_CSRF_ENABLED"] = csrf != "off"
    if csrf == "CSRFProtect":
        CSRFProtect(app)
    saved = serve(Profile, STORED)
    for age in (31, 32):
        assert host.text("edit", {"age": age}) == "The view redirected to /done\nMessage: Saved."
    assert saved == [{**STORED, "age": age, "submit": True} for age in (31, 32)]


def test_every_kind_of_field_is_written_as_the_form_reads_it(serve, modern):
    saved = serve(Profile, STORED)
    plain = {"name": "Zoë & co", "bio": "a\nb", "age": 0, "public": False, "team": 1, "size": "S"}
    plain |= {"tags": ["b"], "version": "8", "phones": ["9"]}
    written = {
        "rate": "2.25",
        "born": "2001-02-03",
        "wakes": "06:15",
        "seen": "2026-05-06T07:08:00",
    }
    modern.text("edit", {**plain, **written, "home": {"city": "York"}})
    assert saved == [
        {
            **plain,
            "rate": Decimal("2.25"),
            "born": date(2001, 2, 3),
            "wakes": time(6, 15),
            "seen": datetime(2026, 5, 6, 7, 8),
            "home": {"street": "High St", "city": "York"},
            "submit": True,
        }
    ]


@pytest.mark.slow
def test_any_text_in_the_page_comes_back_unchanged(serve, modern):
    stored = dict(STORED)
    saved = serve(Profile, stored)

    @settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(
        st.lists(st.sampled_from([*"<>&\"' \r\n+%=é😀", "&lt;", "</form>", "<!--"])).map("".join)
    )
    def check(text):
        stored.update(bio=text, version=text)
        modern.text("edit", {"age": 1})
        assert (saved[-1]["bio"], saved[-1]["version"]) == (text, text)

    check()


def test_the_body_has_the_button_and_no_false_checkbox(app, mcp, modern):
    class Mail(FlaskForm):
        news = wtf.BooleanField(default=True)
        delete = wtf.SubmitField("Delete")
        save = wtf.SubmitField("Keep it")

    @app.route("/mail", methods=["GET", "POST"])
    def mail():
        return request.form.to_dict() or render_template_string(PAGE, form=Mail())

    mcp.expose("mail", form=Mail)
    assert modern.call("mail", {"news": False})["structuredContent"].keys() == {
        "csrf_token",
        "save",
    }
    assert '"news":"y"' in modern.text("mail")


def test_what_the_template_adds_or_disables_is_posted_as_a_browser_would(app, mcp, host):
    page = """<form id="f" method="POST">{{ form.text(value="from the template") }}
        <input type="hidden" name="step" value="{{ session.step }}"><input name="off" disabled>
        <fieldset disabled><input name="also_off"></fieldset><template><input name="row"></template>
        <select name="pick"><option disabled>no<option> first one <option>second</select>
        <input type="checkbox" name="box" checked></form><input form="f" name="far" value="1">"""
    posted = []

    @app.route("/", methods=["GET", "POST"])
    def write():
        if request.method == "POST":
            posted.append((request.form.to_dict(), session["step"]))
            return redirect(request.referrer)
        session["step"] = "2"
        return render_template_string(page, form=Post())

    mcp.expose("write", form=Post)
    assert host.text("write") == "The view redirected to http://localhost/"
    values = {"text": "from the template", "step": "2", "pick": "first one", "box": "on"}
    assert posted == [({**values, "far": "1", "submit": "Submit"}, "2")]


@pytest.mark.parametrize(
    "page",
    [
        "<div id='app'></div><form><input name=name></form><form method=post><button name=submit>",
        PAGE.replace('method="post"', 'id="profile"'),
        PAGE.replace("<form", '<form action="/elsewhere?step=2"'),
    ],
)
def test_a_form_that_a_script_draws_or_posts_still_keeps_its_values(app, serve, modern, page):
    app.before_request(lambda: abort(400) if request.args else None)
    saved = serve(Profile, STORED, page=page)
    modern.text("edit", {"age": 31})
    assert saved == [{**STORED, "age": 31, "submit": True}]


def test_a_page_written_by_hand_gives_its_values(app, mcp, modern):
    @app.route("/", methods=["GET", "POST"])
    def move():
        page = "<form method=post><input name=street value=High><input name=city></form>"
        return Address(request.form).data if request.form else page

    mcp.expose("move", form=Address)
    result = modern.call("move", {"city": "York"})
    assert result["structuredContent"] == {"street": "High", "city": "York"}


def test_a_form_for_each_row_is_told_by_its_action(app, mcp, modern):
    @app.route("/<int:id>", methods=["GET", "POST"])
    def move(id):
        rows = [Address(street=f"Street {n}") for n in range(3)]
        form = PAGE.replace("<form", '<form action="/{{ loop.index0 }}"')
        page = "{% for form in rows %}" + form + "{% endfor %}"
        return request.form.to_dict() or render_template_string(page, rows=rows)

    mcp.expose("move", form=Address)
    result = modern.call("move", {"id": 1, "city": "York"})
    assert result["structuredContent"] == {"street": "Street 1", "city": "York"}
    assert "'street' is required" in modern.failure("move", {"id": 7, "city": "York"})


def test_each_of_several_forms_in_a_page_is_posted_with_its_own_prefix(app, mcp, modern):
    class Note(FlaskForm):
        text = wtf.StringField(validators=[v.NoneOf(["long"], "Too long.")])
        color = wtf.StringField()
        submit = wtf.SubmitField()

    saved = []

    @app.route("/", methods=["GET", "POST"])
    def home():
        forms = [Post(prefix="post"), Note(prefix="note", color="red")]
        for form in forms:
            if form.validate_on_submit() and form.submit.data:
                saved.append((type(form), form.text.data, request.form.get("note-color")))
                return redirect("/")
        page = "<form><input name='text'></form>{% for form in forms %}" + PAGE + "{% endfor %}"
        return render_template_string(page, forms=forms)

    mcp.expose("home", name="post", form=Post)
    mcp.expose("home", name="note", form=Note)
    modern.text("post", {"text": "one"})
    modern.text("note", {"text": "two"})
    assert saved == [(Post, "one", None), (Note, "two", "red")]
    assert modern.failure("note", {"text": "long"}) == (
        "The form was refused: 'text' is not valid: Too long."
    )


def test_one_class_under_two_prefixes_is_told_apart_by_its_action(app, mcp, modern):
    @app.route("/<name>", methods=["GET", "POST"])
    def move(name):
        forms = {one: Address(prefix=one, street=f"{one} street") for one in ("home", "work")}
        form = PAGE.replace("<form", '<form action="/{{ name }}"')
        page = "{% for name, form in forms.items() %}" + form + "{% endfor %}"
        return request.form.to_dict() or render_template_string(page, forms=forms)

    mcp.expose("move", form=Address)
    result = modern.call("move", {"name": "work", "city": "York"})
    assert result["structuredContent"] == {"work-street": "work street", "work-city": "York"}


@pytest.mark.skipif(not hasattr(flask, "stream_template_string"), reason="It came in Flask 2.2.")
def test_a_form_that_is_streamed_again_with_errors_is_an_error(app, mcp, modern):
    @app.post("/")
    def write():
        form = Post()
        return "Saved." if form.validate() else flask.stream_template_string(PAGE, form=form)

    mcp.expose("write", form=Post)
    assert "'text' is not valid" in modern.failure("write", {"text": " "})


def test_one_class_under_two_prefixes_is_not_guessed_at(app, mcp, modern):
    @app.route("/", methods=["GET", "POST"])
    def home():
        assert request.method == "GET"
        page = "{% for form in forms %}" + PAGE + "{% endfor %}"
        return render_template_string(page, forms=[Post(prefix="a"), Post(prefix="b")])

    mcp.expose("home", form=Post)
    assert "several Post forms, with the prefixes 'a-', 'b-'" in modern.failure(
        "home", {"text": "x"}
    )


class Settings(FlaskForm):
    title = wtf.StringField(validators=[v.DataRequired()])
    note = wtf.StringField()
    limit = wtf.IntegerField(validators=[v.Optional()])
    alerts = wtf.BooleanField(default=True)
    day = wtf.DateField(format="%d.%m.%Y", default=lambda: date(2026, 1, 2))


def test_without_get_every_field_is_required_whatever_its_default(serve, modern):
    saved = serve(Settings, methods=["POST"])
    assert schema_of(modern)["required"] == ["title", "note", "limit", "alerts", "day"]
    given = {"title": "a", "note": "", "clear": ["limit"], "day": "2026-01-03"}
    assert "'alerts' is required" in modern.failure("edit", given)
    modern.text("edit", {**given, "alerts": False})
    assert saved == [
        {"title": "a", "note": "", "limit": None, "alerts": False, "day": date(2026, 1, 3)}
    ]


@pytest.mark.parametrize("page", [lambda: "<p>Nothing here</p>", lambda: redirect("/")])
def test_a_page_without_the_form_has_omitted_fields_refused_by_name(app, mcp, modern, page):
    saved = []

    @app.route("/edit", methods=["GET", "POST"])
    def edit():
        if not Settings().validate_on_submit():
            return page()
        saved.append(request.form["note"])
        return redirect("/done")

    mcp.expose("edit", form=Settings)
    text = modern.failure("edit", {"title": "a", "limit": 1})
    assert "'note' is required, because leaving it out could erase its value" in text
    modern.text(
        "edit", {"title": "a", "limit": 1, "note": "b", "alerts": True, "day": "2026-01-02"}
    )
    assert saved == ["b"]


def test_a_page_that_is_forbidden_is_never_posted_to(app, mcp, modern):
    methods = []

    @app.route("/edit", methods=["GET", "POST"])
    def edit():
        methods.append(request.method)
        abort(403)

    mcp.expose("edit", form=Post)
    assert modern.failure("edit", {"text": "a"}).startswith("403")
    assert methods == ["GET"]


def test_a_form_drawn_again_names_each_field_with_no_html(serve, modern):
    class Strict(Profile):
        def validate_bio(self, field):
            raise v.ValidationError(Markup("See <a href='/rules'>the rules</a> &amp; retry."))

        def validate(self, extra_validators=None):
            self.form_errors.append("Closed today.")
            return super().validate(extra_validators)

    saved = serve(Strict, {**STORED, "name": "A", "phones": ["1", "123456"]})
    text = modern.failure("edit", {"home": {"city": " "}})
    assert text == (
        "The form was refused: "
        "'name' is not valid: Field must be between 2 and 20 characters long; "
        "'bio' is not valid: See the rules & retry; "
        "'home.city' is not valid: This field is required; "
        "'phones[1]' is not valid: Field cannot be longer than 5 characters; "
        "the value is not valid: Closed today."
    )
    assert saved == []


def test_choices_set_at_run_time_are_listed_when_one_is_wrong(serve, modern):
    class Move(FlaskForm):
        folder = wtf.SelectField(coerce=int)

    def make(data):
        form = Move()
        form.folder.choices = [(4, "Inbox"), (9, "Archive")]
        return form

    saved = serve(Move, make=make)
    assert "enum" not in schema_of(modern)["properties"]["folder"]
    assert 'Choices: "4" (Inbox), "9" (Archive)' in modern.failure("edit", {"folder": 5})
    modern.text("edit", {"folder": "9"})
    assert saved == [{"folder": 9}]


def test_a_field_that_the_view_removes_is_refused_and_not_ignored(serve, modern):
    def make(data):
        form = Profile(data=data)
        del form.team
        return form

    saved = serve(Profile, STORED, make=make)
    assert "'team' is not in the form that this caller gets" in modern.failure("edit", {"team": 1})
    assert saved == []


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"born": "03/04/1990"}, "'born' must be a date such as"),
        ({"wakes": "06:15:30"}, "'wakes' must be a value that the form's format '%H:%M' holds"),
        ({"seen": "2026-05-06T07:08:00+02:00"}, "'seen' must be a value that the form's format"),
        ({"phones": ["1", "2", "3", "4"]}, "'phones' must have at most 3 items"),
        ({"submit": True}, "'submit' is unknown"),
    ],
)
def test_a_value_that_the_form_would_misread_is_refused(serve, modern, arguments, fault):
    saved = serve(Profile, STORED)
    assert fault in modern.failure("edit", arguments)
    assert saved == []


def test_a_list_of_forms_is_replaced_whole(serve, modern):
    class Line(FlaskForm):
        item = wtf.StringField()
        count = wtf.IntegerField(default=1)
        gift = wtf.BooleanField(default=False)

    class Order(FlaskForm):
        note = wtf.StringField()
        lines = wtf.FieldList(wtf.FormField(Line))

    def rows():
        return [(row["item"], row["count"], row["gift"]) for row in saved[-1]["lines"]]

    saved = serve(Order, {"lines": [{"item": "a", "count": 5, "gift": True}, {"item": "b"}]})
    modern.text("edit", {"note": "x"})
    assert rows() == [("a", 5, True), ("b", 1, False)]
    modern.text("edit", {"lines": [{"item": "c"}]})
    assert rows() == [("c", 1, False)]
    assert "'lines[0].item' is required" in modern.failure("edit", {"lines": [{"count": 2}]})


def test_the_apps_own_field_takes_what_would_be_typed_under_its_html_name(serve, modern):
    class Words(wtf.Field):
        widget = wtf.widgets.TextInput()

        def _value(self):
            return " ".join(self.data or ())

        def process_formdata(self, valuelist):
            self.data = valuelist[0].split()

    class Tagged(FlaskForm):
        words = Words(name="w")

    saved = serve(Tagged)
    modern.text("edit", {"words": "a b"})
    assert saved == [{"words": ["a", "b"]}]


def test_a_decimal_is_written_in_the_forms_locale(serve, modern):
    class Price(FlaskForm):
        class Meta:
            locales = ("de_DE",)

        price = wtf.DecimalField(use_locale=True)

    saved = serve(Price)
    modern.text("edit", {"price": 1234.5})
    assert saved == [{"price": Decimal("1234.5")}]


def test_a_read_only_field_is_posted_as_drawn_and_a_disabled_one_is_not(serve, modern):
    class Invoice(FlaskForm):
        number = wtf.StringField(validators=[v.ReadOnly()], default="7")
        total = wtf.StringField(validators=[v.Disabled()], default="9")
        note = wtf.StringField()

    saved = serve(Invoice)
    assert list(schema_of(modern)["properties"]) == ["note", "button", "clear"]
    modern.text("edit", {"note": "a"})
    assert saved == [{"number": "7", "total": "9", "note": "a"}]


def test_without_get_a_disabled_field_is_still_not_posted(serve, modern):
    class Invoice(FlaskForm):
        total = wtf.StringField(validators=[v.Disabled()], default="9")

    saved = serve(Invoice, methods=["POST"])
    modern.text("edit")
    assert saved == [{"total": "9"}]


def test_with_nulls_kept_a_null_empties_a_field_that_may_be_empty(serve, modern):
    saved = serve(Profile, STORED, nulls="keep")
    fields = schema_of(modern)["properties"]
    nullable = [key for key, one in fields.items() if {"type": "null"} in one.get("anyOf", ())]
    assert nullable == ["bio", "age", "tags", "born", "version", "phones"]
    modern.text("edit", dict.fromkeys(STORED))
    emptied = {"bio": "", "age": None, "tags": [], "born": None, "version": "", "phones": []}
    assert saved == [{**STORED, **emptied, "submit": True}]


def test_a_null_is_refused_and_clear_empties_the_field(serve, modern):
    saved = serve(Profile, STORED)
    assert "clear" in modern.failure("edit", {"age": None, "bio": "x"})
    assert "name" in modern.failure("edit", {"clear": ["name"]})
    assert saved == []
    modern.text("edit", {"clear": ["age", "tags", "bio"]})
    assert saved == [{**STORED, "age": None, "tags": [], "bio": "", "submit": True}]


def test_a_null_inside_a_form_field_is_refused_too(serve, modern):
    saved = serve(Profile, STORED)
    assert 'clear=["home.street"]' in modern.failure("edit", {"home": {"street": None}})
    modern.text("edit", {"home": {}, "clear": ["home.street"]})
    assert saved == [{**STORED, "home": {"street": "", "city": "Leeds"}, "submit": True}]


def test_with_nulls_accepted_a_null_leaves_a_field_alone(serve, modern):
    saved = serve(Profile, STORED, nulls="accept")
    modern.text("edit", dict.fromkeys(STORED))
    assert saved == [{**STORED, "submit": True}]


def test_an_empty_string_empties_a_text_field(serve, modern):
    saved = serve(Profile, STORED)
    modern.text("edit", {"bio": "", "tags": []})
    assert saved == [{**STORED, "bio": "", "tags": [], "submit": True}]


def test_a_file_field_takes_the_file_object(app, mcp, host):
    class Upload(FlaskForm):
        title = wtf.StringField(default="Untitled")
        cover = FileField(validators=[FileRequired(), FileAllowed(["png"]), FileSize(9)])
        notes = MultipleFileField()

    CSRFProtect(app)
    saved = []

    @app.route("/upload", methods=["GET", "POST"])
    def upload():
        form = Upload()
        if not form.validate_on_submit():
            return render_template_string(PAGE, form=form)
        files = [request.files["cover"], *(form.notes.data or ())]
        saved.append((form.title.data, [(f.filename, f.mimetype, f.read()) for f in files]))
        return redirect("/")

    mcp.expose("upload", form=Upload)
    schema = schema_of(host)
    assert schema["required"] == ["cover"]
    assert schema["properties"]["cover"]["description"] == "File types: png. At most 9 bytes."
    cover, note = {"filename": "../a.png", "base64": "AP8="}, {"filename": "n.txt", "text": "é"}
    host.text("upload", {"cover": cover, "notes": [note]})
    files = [("a.png", "image/png", b"\0\xff"), ("n.txt", "text/plain", "é".encode())]
    assert saved == [("Untitled", files)]
    assert "approved extension" in host.failure("upload", {"cover": note})
    assert "'cover' is required" in host.failure("upload")
    assert "'cover' must have exactly one" in host.failure("upload", {"cover": {"filename": "a"}})


def test_a_plain_wtforms_class_works_with_an_object(app, mcp, modern):
    home = SimpleNamespace(street="High St", city="Leeds")

    @app.route("/home", methods=["GET", "POST"])
    def move():
        form = Address(request.form or None, obj=home)
        if request.method == "POST" and form.validate():
            form.populate_obj(home)
            return redirect("/home", 303)
        return render_template_string(PAGE, form=form), 422 if form.errors else 200

    mcp.expose("move", form=Address)
    modern.text("move", {"city": "York"})
    assert vars(home) == {"street": "High St", "city": "York"}
    assert "'city' is not valid: This field is required" in modern.failure("move", {"city": " "})


def test_a_form_with_nothing_to_send_still_clears_its_checkbox(app, mcp, modern):
    class Mail(FlaskForm):
        news = wtf.BooleanField()

    CSRFProtect(app)
    stored = SimpleNamespace(news=True)

    @app.route("/mail", methods=["GET", "POST"])
    def mail():
        form = Mail(obj=stored)
        if form.validate_on_submit():
            form.populate_obj(stored)
            return redirect("/done")
        return render_template_string(PAGE, form=form)

    mcp.expose("mail", form=Mail)
    modern.text("mail", {"news": False})
    assert stored.news is False


@pytest.mark.parametrize("control", ["", "{{ form.admin(disabled=True) }}"])
def test_a_field_that_the_page_withholds_from_this_caller_is_refused(serve, modern, control):
    class Account(Post):
        admin = wtf.BooleanField()

    saved = serve(Account, page=f'<form method="post">{{{{ form.text }}}}{control}</form>')
    refusal = modern.failure("edit", {"text": "a", "admin": True})
    assert "'admin' is not in the form that this caller gets" in refusal
    assert saved == []


@pytest.mark.parametrize("methods", [["GET", "POST"], ["POST"]])
def test_a_variable_of_the_route_never_fills_a_field_of_its_name(app, mcp, modern, methods):
    @app.route("/edit/<text>", methods=methods)
    def edit(text):
        return request.form.get("text") or render_template_string(PAGE, form=Post(text="My Page"))

    mcp.expose("edit", form=Post)
    assert modern.text("edit", {"text": "my-page", "new_text": "New"}) == "New"
    omitted = modern.call("edit", {"text": "my-page"})["content"][0]["text"]
    assert ("My Page" if "GET" in methods else "'new_text' is required") in omitted
