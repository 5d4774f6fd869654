"""Which of a form's buttons to press.

Only its words say what a button does, and no list has every language. So a button that is not
known to save is never pressed unasked on an edit.
"""

import re
from dataclasses import dataclass

from ...wire.errors import ToolError

SAVE = (
    "save|submit|update|apply|ok|speichern|enregistrer|guardar|salvar?|opslaan|zapisz|spara|"
    "tallenna|kaydet|uložit|сохранить|зберегти|保存|儲存|저장"
)
SAVES = re.compile(SAVE, re.IGNORECASE)
# The label of a button that uses the form's fields. In "Hide post", the first word is the verb.
USES_FIELDS = re.compile(
    rf"\b({SAVE})\b|^(go|send|post|reply|create|add|change|rename|edit|publish|upload|search)\b",
    re.IGNORECASE,
)
DISCARDS = re.compile(
    r"delet|remov|destroy|discard|erase|purge|trash|archiv|cancel|preview|\bdel\b|lösch|entfern|"
    "abbrech|supprim|annul|elimin|borrar|excluir|verwijder|usuń|удал|видал|删除|刪除|削除|삭제",
    re.IGNORECASE,
)


@dataclass
class Button:
    """A submit button. A browser sends the name and value of the one that is pressed."""

    name: str
    value: str
    label: str
    # Where it posts, if that is not where its form does.
    action: str = ""

    @property
    def discards(self) -> bool:
        """Whether it is known to delete, or to throw away what was filled in."""
        return bool(DISCARDS.search(f"{self.name} {self.value} {self.label}"))

    @property
    def is_named_save(self) -> bool:
        """Whether its name says that it saves. Any button may be named "submit"."""
        word = re.split(r"[-_]", self.name)[-1].lower()
        return bool(USES_FIELDS.search(self.label) if word == "submit" else SAVES.fullmatch(word))


def choose_button(
    buttons: list[Button], wanted: str | None, changes: bool, has_values: bool
) -> Button | None:
    """Return the button that `wanted` names, or else the one that saves. Refuse to guess.

    :param changes: Whether the call changes a field.
    :param has_values: Whether the page filled any in, as it does for something that is stored.
    """
    kept = [one for one in buttons if not one.discards]
    if wanted is not None:
        text = wanted.strip().casefold()
        tiers = [
            [one for one in buttons if getattr(one, part).casefold() == text]
            for part in ("label", "value", "name")
        ]
    elif not buttons or (kept and not any(one.name or one.action for one in buttons)):
        # The view cannot tell which was pressed.
        return next(iter(kept), None)
    else:
        is_sure = not (changes and has_values) or all(USES_FIELDS.search(o.label) for o in kept)
        tiers = [
            [one for one in kept if SAVES.fullmatch(one.label)],
            [one for one in kept if one.is_named_save],
            (kept if is_sure else []) or ([] if changes else buttons),
        ]
    for tier in tiers:
        if len({(one.name, one.name and one.value, one.action) for one in tier}) == 1:
            return tier[0]
    labels = dict.fromkeys(repr(one.label or one.value or one.name) for one in buttons)
    raise ToolError(
        "Nothing was posted: say which of the form's buttons to press, with 'button'. "
        f"It has {', '.join(labels) or 'none'}."
    )
