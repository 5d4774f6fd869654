import pytest

from mcpflask.schemas.docstrings import read_docstring

GOOGLE = """Find rows.

    Slow on big tables.

    Args:
        query (str): What to
            look for.
        limit: How many.

    Returns:
        The rows.

    Raises:
        KeyError: Never.
    """
NUMPY = """Find rows.

    Slow on big tables.

    Parameters
    ----------
    query : str
        What to
        look for.
    limit
        How many.

    Returns
    -------
    list
        The rows.
    """
SPHINX = """Find rows.

    Slow on big tables.

    :param str query: What to
        look for.
    :param limit: How many.
    :type limit: int
    :returns: The rows.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["google", "numpy", "sphinx"])
def test_every_style_gives_the_same_descriptions(docstring):
    assert read_docstring(docstring) == (
        "Find rows.\n\nSlow on big tables.",
        {"query": "What to look for.", "limit": "How many."},
    )


@pytest.mark.parametrize(
    ("docstring", "warning"),
    [
        (GOOGLE + "\n    Warning:\n        It locks.", "Warning:\n    It locks."),
        (GOOGLE + "\n    It locks.", "It locks."),
        (NUMPY + "\n    Notes\n    -----\n    It locks.", "Notes\n-----\nIt locks."),
        (SPHINX + "\n    It locks.", "It locks."),
    ],
    ids=["google section", "google paragraph", "numpy", "sphinx"],
)
def test_warning_after_the_parameters_still_reaches_the_model(docstring, warning):
    description, described = read_docstring(docstring)
    assert description == f"Find rows.\n\nSlow on big tables.\n\n{warning}"
    assert described["limit"] == "How many."


@pytest.mark.parametrize(
    "text", ["One line.", "Steps:\n- one\n- two", "Find.\n\nArgs:\n    no colon here\n\nEnd."]
)
def test_text_in_no_known_style_is_kept_whole(text):
    assert read_docstring(text) == (text, {})


def test_docstring_with_only_parameters_has_no_description():
    assert read_docstring("\n    Args:\n        a: First.\n    ") == (None, {"a": "First."})
    assert read_docstring("Args:\n        a: First.\n    ") == (None, {"a": "First."})
    assert read_docstring(None) == (None, {})
