"""The API, the window and the exporters treat every plugin alike, so they name no built-in one.

A few ids are ordinary words too. Such a word may stand as a string only where a `Literal` of the
API or of the same package defines it, as "data" is a page of the window, or where it is a role or a
key to a fit's outputs. Even then, no plugin's id or finding's code may be compared with it.
"""

import ast
import re
from pathlib import Path

import pytest

import auditor.api
import auditor_plugins
from auditor.api import Check, Exporter, Roles

API = Path(auditor.api.__file__).parent
PLUGINS = Path(auditor_plugins.__file__).parent
IDENTIFYING = {"id", "check", "code", "method", "estimator", "name", "unit"}


def trees(folder):
    return {path: ast.parse(path.read_text(encoding="utf-8")) for path in folder.rglob("*.py")}


def strings(tree):
    """Docstrings are left out."""
    bare = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {node.value for node in constants if isinstance(node.value, str) and node not in bare}


def nodes(kind, *folders):
    found = (node for each in folders for tree in trees(each).values() for node in ast.walk(tree))
    return [node for node in found if isinstance(node, kind)]


def misuses(tree, names, vocabulary):
    texts = strings(tree)
    found = {text.strip() for text in texts} & names - vocabulary
    # A name of several parts is no ordinary word, so it may not stand within a longer text either.
    parts = {part for text in texts for part in re.findall(r"\w+(?:[-_]\w+)+", text)}
    found |= parts & names
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            if any(getattr(side, "attr", None) in IDENTIFYING for side in sides):
                found |= strings(node) & names
    return found


def first_arguments(keyword, *functions):
    """The strings that the built-in checks pass to these functions, first or by this keyword."""
    calls = [c for c in nodes(ast.Call, PLUGINS / "checks") if ast.unparse(c.func) in functions]
    given = [call.args[0] for call in calls if call.args]
    given += [each.value for call in calls for each in call.keywords if each.arg == keyword]
    return {each.value for each in given if isinstance(each, ast.Constant)}


@pytest.fixture(scope="module")
def names(registry):
    """Ids and finding codes. An exporter's id is only its format's name."""
    plugins = [entry.plugin for entry in registry.entries]
    found = {plugin.id for plugin in plugins if not issubclass(plugin, Exporter)}
    found |= {concern.code for check in registry.all(Check) for concern in check.concerns}
    return found | first_arguments("code", "Finding")


@pytest.mark.parametrize(
    "folder", [API, API.parent / "gui", PLUGINS / "exporters"], ids=["api", "window", "exporters"]
)
def test_no_built_in_id_code_or_measure_is_named(folder, names):
    vocabulary = set(Roles.model_fields)
    for node in nodes(ast.Subscript, API, folder):
        if ast.unparse(node.value) in ("Literal", "fit.outputs"):
            vocabulary |= strings(node)
    # The API computes some measures, and so names them. A renderer learns them from the report.
    measures = first_arguments("name", "Measure", "Measure.of") | {"bits"}
    barred = names if folder == API else names | measures
    found = {str(path): misuses(tree, barred, vocabulary) for path, tree in trees(folder).items()}
    assert {path: words for path, words in found.items() if words} == {}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('first = ("leak", "refit")', {"leak", "refit"}),
        ('text = "Look for subject-overlap here."', {"subject-overlap"}),
        ('shown = section.check == "data"', {"data"}),
        ('go("data")', set()),
    ],
)
def test_the_rule_tells_a_built_in_from_an_ordinary_word(names, source, expected):
    assert misuses(ast.parse(source), names, {"data"}) == expected
