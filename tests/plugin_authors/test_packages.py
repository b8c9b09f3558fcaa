"""What `new-plugin` writes, the tutorial's result, and the LightGBM package."""

import ast
import importlib
import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

from auditor.api import InputError
from auditor.engine.plugins.declarations import declared_plugins
from auditor.engine.plugins.origins import add_plugin_files
from auditor.engine.plugins.registry import KINDS, Registry
from auditor.testing import conformance_cases
from auditor.tools.plugin_package import write_package

ROOT = Path(__file__).parents[2]


@pytest.fixture
def passes_its_tests(monkeypatch):
    """Runs a package's own tests in this process, and gives the plugins of its entry point."""

    def run(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        (module,) = project["entry-points"]["auditor"].values()
        monkeypatch.syspath_prepend(folder / "src")
        try:
            test = runpy.run_path(folder / "tests" / f"test_{module}.py")["test_conformance"]
            cases = test.pytestmark[0].args[1]
            assert len(cases) >= 6
            for case in cases:
                test(case)
            return declared_plugins(importlib.import_module(module))
        finally:
            sys.modules.pop(module, None)

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_package_works(kind, tmp_path, registry, passes_its_tests):
    ((found, plugin),) = passes_its_tests(write_package("my-idea", kind, tmp_path, registry))
    assert (found, plugin.id, plugin.title) == (kind, "my-idea", "My idea")
    assert plugin.settings_model().model_fields


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("here", "method", "already exists"),
        ("../up", "method", "cannot be named"),
        ("2fast", "method", "cannot be named"),
        ('a"b', "method", "cannot be named"),
        ("", "method", "cannot be named"),
        ("linear", "method", "is taken"),
        ("plugins", "check", "is taken"),
        ("fine", "metod", "Choose one of loader, transform, method"),
    ],
)
def test_refusals_write_nothing(name, kind, message, tmp_path, registry):
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match=message):
        write_package(name, kind, tmp_path, registry)
    assert list(tmp_path.rglob("*")) == [tmp_path / "here"]


def test_lightgbm_conforms_through_the_api_alone(passes_its_tests):
    folder = ROOT / "plugins" / "auditor-lightgbm"
    assert [plugin.id for _, plugin in passes_its_tests(folder)] == ["lightgbm"]
    nodes = list(ast.walk(ast.parse((folder / "src/auditor_lightgbm/__init__.py").read_text())))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported == {"auditor.api", "lightgbm", "pydantic", "typing"}
    assert not any(isinstance(node, ast.Import) for node in nodes)


@pytest.mark.parametrize(
    ("page", "block", "id"),
    [("plugins", 1, "bayes"), ("plugin-api", 0, "median"), ("plugin-api", 1, "sparse")],
)
def test_the_short_examples_in_the_docs_work(page, block, id, tmp_path):

    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[block]
    (tmp_path / "mine.py").write_text(code)
    add_plugin_files([tmp_path / "mine.py"])
    plugin = Registry().entries[-1].plugin
    assert plugin.id == id
    assert id != "bayes" or len([line for line in code.splitlines() if line]) <= 10
    for case in conformance_cases(plugin):
        case()
