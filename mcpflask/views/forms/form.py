"""Preparing the post of a form, as a browser would.

The page is fetched first, so that the fields that the model leaves alone keep their values, and
hidden ones are sent back. Where no page gives a field's value, the model must.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from flask import current_app
from msgspec import structs
from werkzeug.routing import Rule

from ...registry.compile import tool_rules
from ...registry.options import Options
from ...schemas.interface import Fault, ValidationError
from ...schemas.json_schema.nulls import or_null
from ...wire.codec import Json, to_text
from ...wire.errors import ToolError
from ..declaration import Declaration, Parameter
from ..outcome.errors import describe, find_error, find_refusal
from ..outcome.responses import is_page
from ..outcome.visit import Visit, query_of
from ..request import ViewRequest, run_view
from ..shapes import is_form_class, takes_file
from ..source import erasable_fields, read_source
from .buttons import Button, choose_button
from .form_class import object_schema, read_fields
from .page import HTMLForm, read_forms
from .post import SPELLINGS, Post

BROWSER = {"Accept": "text/html, */*;q=0.8"}


class Form:
    """The form of one view: a WTForms class, any other shape, or a free form.

    It has a say in the tool's arguments, so it changes the parameters of `declared`.

    :param pages: The routes of its page. A route that takes no GET has none.
    :param view: The function that takes the post.
    """

    def __init__(
        self,
        declared: Declaration,
        options: Options,
        method: str,
        pages: Sequence[Rule],
        view: Any,
    ) -> None:
        if method == "GET":
            raise TypeError("form= is posted, and this is a GET. Give query= a plain shape.")
        if declared.places & {"json", "body"}:
            raise TypeError("a request has one body, and this has JSON and a form. Declare one.")
        shape = options.input if options.form is None else options.form
        own = {one.name: one for one in declared.parameters if one.place == "form"}
        self._rules, self._pages, self._view = tool_rules(options), pages, view
        self._headers = BROWSER if pages or options.form is not None else {}
        self._class = shape if is_form_class(shape) else None
        self._fields = read_fields(shape) if self._class else []
        self._is_free = shape is None and not own
        # Only a POST can come from a browser, whose way to say false or none is to send nothing.
        self._is_partial = bool(getattr(shape, "partial", False)) or method != "POST"
        # A view that loads its form with a schema knows an absent field, and the text "false".
        loads = shape is None or hasattr(shape, "load") or hasattr(shape, "model_validate")
        self._is_parsed = loads and not self._is_free
        self._schemas = {name: one.schema for name, one in own.items()}
        # A page never gives a file back, so a view keeps the one that it has.
        typed = [name for name, one in own.items() if not takes_file(one.schema)]
        self._erasable = [] if self._is_parsed else typed
        for name in typed:
            own[name].required |= name in self._erasable and not pages
            own[name].schema = own[name].schema if own[name].required else or_null(own[name].schema)
        if self._class:
            schema = object_schema(self._fields, self._rules, bool(pages))
            self._schemas, required = schema["properties"], schema.get("required", ())
            for key, member in self._schemas.items():
                declared.parameters.append(Parameter(key, "form", member, key in required))
        labels = ", ".join(repr(one.label) for one in self._buttons(""))
        if (pages or labels) and shape is not None and "button" not in self._schemas:
            words = "The button to press, if not the one that saves."
            words += f" The form has {labels}." if labels else ""
            button = {"type": "string", "description": words}
            declared.parameters.append(Parameter("button", "form", button))

    def fill(self, request: ViewRequest) -> None:
        """Make a post of the values in `request.form`, where None empties one. Raise why not."""
        given, request.headers = dict(request.form or {}), self._headers
        visit, forms, error = self._read_page(request)
        # Another shape may be that of an API, whose GET has nothing to do with its POST.
        if error and (self._class or self._is_free):
            raise error
        instance, prefix, forms = self._find(visit, forms)
        controls, button = self._choose(forms, given, prefix)
        post, request.session = Post(controls, self._rules), dict(visit.session)
        if self._class:
            post.write_fields(self._fields, given, prefix, instance, controls is not None)
            # Flask-WTF takes an empty body for no form at all, and keeps the stored values.
            token = prefix + current_app.config.get("WTF_CSRF_FIELD_NAME", "csrf_token")
            post.form.update({} if post.form or post.files else {token: ""})
        else:
            post.faults.extend(self._faults(given, controls))
            for name, value in given.items():
                is_default = self._schemas.get(name, {}).get("default") is False
                takes_text = self._is_partial or (self._is_parsed and not is_default)
                post.write_control(name, value, takes_text)
                if self._is_free:
                    post.check_choices(name)
                if value is False and takes_text and not (controls or self._is_parsed):
                    request.flags.setdefault("form", {})[name] = None if is_default else name
            if controls is None:
                post.form.update(_flask_admin_token(self._view, request.session))
        if post.faults:
            text = f"Nothing was posted: {ValidationError(post.faults)}."
            if visit.first_target:
                text += f" The view showed no form, and redirected to {visit.first_target}"
            raise error or ToolError(describe(text, visit))
        action = (button and button.action) or (controls.action if controls else "")
        if button and button.name:
            post.form.add(button.name, button.value)
        request.form, request.files = post.form, post.files
        if action and visit.is_here(action):
            request.query = query_of(action) | request.query

    def _read_page(self, post: ViewRequest) -> tuple[Visit, list[HTMLForm], Exception | None]:
        """Return the page's forms that are posted, or its error. Raise if the caller is refused."""
        if not self._pages:
            return Visit(), [], None
        page = structs.replace(post, rules=self._pages, method="GET", form=None, carried={})
        response, visit = run_view(page)
        if refusal := find_refusal(response, visit):
            raise refusal
        if response.status_code >= 300 or visit.raised:
            error = find_error(response, visit, redirects=True)
            if visit.flashes and not error:
                text = f"Nothing was posted: the form's page redirected to {response.location}"
                error = ToolError(describe(text, visit))
            return visit, [], error
        charset = response.mimetype_params.get("charset", "utf-8")
        text = response.get_data().decode(charset, "replace") if is_page(response) else ""
        forms = [one for one in read_forms(text) if one.method != "get"]
        for form in forms:
            form.buttons = [one for one in form.buttons if visit.is_here(one.action)]
        return visit, forms, None

    def _buttons(self, prefix: str) -> list[Button]:
        return [
            Button(prefix + f.name, f.label, f.label) for f in self._fields if f.kind == "button"
        ]

    def _find(self, visit: Visit, forms: list[HTMLForm]) -> tuple[Any, str, list[HTMLForm]]:
        """Return the instance that the view drew, its prefix, and the forms that may be ours."""
        here = [one for one in forms if visit.is_here(one.action)]
        if not self._class:
            return None, "", _sharing(here, {*self._schemas}) if self._schemas else here
        drawn = [one for one in visit.forms.values() if isinstance(one.form, self._class)]
        drawn = [one for one in drawn if type(one.form) is self._class] or drawn
        if not drawn:
            return None, "", self._having_fields(here, "")
        drawn = [one for one in drawn if self._having_fields(here, one.form._prefix)] or drawn
        if len(prefixes := sorted({one.form._prefix for one in drawn})) > 1:
            raise ToolError(
                f"Nothing was posted: the page has several {self._class.__name__} forms, with the "
                f"prefixes {', '.join(map(repr, prefixes))}. Each needs a class of its own."
            )
        if not (found := self._having_fields(here, prefixes[0])):
            # A script may post the form, or draw it too.
            found = self._having_fields(forms, prefixes[0])
            found = found or read_forms("".join(one.html for one in drawn))
            # One form for each row of a table has no values that are known to be the right ones.
            found = found[:1] if all(one == found[0] for one in found) else []
        return drawn[0].form, prefixes[0], found

    def _having_fields(self, forms: list[HTMLForm], prefix: str) -> list[HTMLForm]:
        """Return the forms that have the most of the class's fields, if any has one."""
        # Any form may have a button of that name, so it tells only where there is nothing else.
        telling = [one for one in self._fields if one.editable] or self._fields
        names = {prefix + one.name for one in telling}
        # The controls of a FormField or a FieldList begin with its name.
        nested = tuple(prefix + one.name for one in telling if one.members)
        names |= {name for one in forms for name in one.names if name.startswith(nested)}
        return _sharing(forms, names)

    def _choose(
        self, forms: list[HTMLForm], given: Json, prefix: str
    ) -> tuple[HTMLForm | None, Button | None]:
        """Return the form that is meant and its button, and take that out of `given`."""
        controls = {name for one in forms for name in one.names}
        is_field = "button" in {*controls, *self._schemas} or (self._is_free and not forms)
        wanted = None if is_field else given.pop("button", None)
        buttons = [button for one in forms for button in one.buttons]
        for name in given.keys() & {button.name for button in buttons} - controls:
            value = given.pop(name)
            if len({one.value for one in buttons if one.name == name}) > 1:
                wanted = to_text(value)
            elif value is not None and to_text(value).lower() not in SPELLINGS[False]:
                wanted = name
        if not forms:
            return None, choose_button(self._buttons(prefix), wanted, bool(given), False)
        pairs = {(prefix + name, to_text(value)) for name, value in given.items()}
        names = {name for name, _ in pairs}

        def fit(form: HTMLForm) -> tuple[int, int]:
            # Where each row has a form, a hidden field says which row that is.
            return len(names & form.names), len(pairs.intersection(form.values) - form.shown)

        best = max(map(fit, forms))
        forms = [one for one in forms if fit(one) == best]
        if self._is_free and not names <= forms[0].enabled.keys():
            return forms[0], None
        # A page that draws no button leaves the pressing to a script.
        buttons = [button for one in forms for button in one.buttons]
        offered = buttons or [one for one in self._buttons(prefix) if not one.discards]
        changes = any(forms[0].enabled.get(name) != "hidden" for name, _ in pairs - forms[0].shown)
        has_values = any(text for _, text in forms[0].shown)
        button = choose_button(offered, wanted and to_text(wanted), changes, has_values)
        forms = [one for one in forms if not buttons or button in one.buttons]
        differing = {name for one in forms for name, _ in set(one.values) ^ set(forms[0].values)}
        if missing := ", ".join(map(repr, sorted(differing - names))):
            raise ToolError(f"Nothing was posted: the page has several such forms. Give {missing}.")
        return forms[0], button

    def _faults(self, given: Json, controls: HTMLForm | None) -> Iterator[Fault]:
        """Yield what is wrong with the names in `given`, where no WTForms class describes them."""
        if self._is_free:
            advice = 'is null, which could mean two things. Leave it out, or send "" to empty it'
            yield from (Fault(advice, (name,)) for name in given if given[name] is None)
        if controls is None:
            erasable = _erased_by(self._view) if self._is_free else self._erasable
            reason = "is required, because leaving it out could erase its value"
            reason += " (false sends nothing)" if self._is_free and not self._is_partial else ""
            yield from (Fault(reason, (name,)) for name in erasable if name not in given)
            for name in [name for name in given if self._is_partial and given[name] == []]:
                yield Fault("is empty, which a form cannot say. Give it an item", (name,))
            return
        has = ", ".join(name for name in controls.enabled if "csrf" not in name) or "no field"
        for name in given:
            kind = controls.enabled.get(name)
            # A script may add a control or unlock one, and a shape is how the author says so.
            if kind is None and (self._is_free or name in controls.names):
                yield Fault(f"is not in the form that this caller gets, which has {has}", (name,))
            elif self._is_free and kind in ("password", "readonly"):
                yield Fault(f"is a {kind} field, which this tool may not fill in", (name,))


def _erased_by(view: Any) -> list[str]:
    """Return the fields that `view` would erase, by itself or by a WTForms class that it names."""
    names = erasable_fields(view)
    for form in filter(is_form_class, read_source(view)[1].values()):
        with suppress(TypeError):
            names += [one.name for one in read_fields(form) if one.must_be_given(False)]
    return [name for name in dict.fromkeys(names) if name != "next" and "csrf" not in name]


def _sharing(forms: list[HTMLForm], names: set[str]) -> list[HTMLForm]:
    """Return the forms that have the most of `names`, if any has one."""
    counts = [len(names & {*one.names, *(b.name for b in one.buttons)}) for one in forms]
    return [one for one, count in zip(forms, counts, strict=True) if 0 < count == max(counts)]


def _flask_admin_token(view: Any, session: Json) -> dict[str, str]:
    """Return what passes `SecureForm` in a view of Flask-Admin with no page, such as to delete."""
    base: Any = getattr(getattr(view, "__self__", None), "form_base_class", None)
    if not any(cls.__name__ == "SecureForm" for cls in getattr(base, "__mro__", ())):
        return {}
    meta = type("Meta", (), {"csrf_context": session})
    token = type("Token", (base,), {"Meta": meta})().csrf_token
    return {token.name: token.current_token}
