import pickle
import subprocess
import sys

import pytest

from auditor.api import InputError, Method
from auditor.engine.plugins.origins import add_plugin_files, set_enabled
from auditor.engine.plugins.registry import Registry

IMPORTS = "from auditor.api import *\n"
MINE = f"""{IMPORTS}
class Mine(Method):
    id, title = "mine", "Mine"
    def fit(self, train, context): ...
"""
HOOK = "@hookimpl\ndef auditor_methods(): return [Mine]\n"
SLIPS = {
    "lacks_a_library": ("import no_such_library", "no_such_library"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "misspelt": (MINE + HOOK.replace("methods", "metods"), "metods. Did you mean auditor_methods"),
    "no_prefix": (MINE + HOOK.replace("auditor_", "register_"), "no hook register_methods"),
    "unmarked": (MINE + HOOK + "def auditor_checks(): return []", "auditor_checks lacks its @"),
    "no_hook": (MINE, "registers nothing"),
    "no_list": (MINE + HOOK.replace("[Mine]", "Mine"), "must return a list"),
    "wrong_kind": (MINE + HOOK.replace("methods", "checks"), "not a subclass of Check"),
    "twin": (MINE.replace('"mine"', '"linear"') + HOOK, '"linear" is already taken, by confound'),
    "twice": (MINE + HOOK.replace("[Mine]", "[Mine, Mine]"), '"mine" is already taken, by theirs'),
    "dotted": (MINE.replace('"mine"', '"a.b"') + HOOK, 'The id "a.b"'),
    "later": (MINE + HOOK + "AUDITOR_API = 2", "version 2 of the plugin API"),
    "no_fit": (MINE.replace("def fit", "def train") + HOOK, 'Mine lacks "fit"'),
    "no_id": (MINE.replace("id, title", "name, title") + HOOK, 'Mine lacks "id"'),
    "assigned": (MINE + "    settings = Settings\n" + HOOK, "must be annotated"),
    "no_default": (
        MINE + "    class S(Settings):\n        depth: int\n    settings: S\n" + HOOK,
        "valid default. depth",
    ),
}


@pytest.fixture(autouse=True)
def own_choices(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITOR_CONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("AUDITOR_PLUGIN_FILES", "")


def test_a_broken_plugin_is_named_and_costs_only_itself(install):
    install(**{name: code for name, (code, _) in SLIPS.items()}, sound=MINE + HOOK)
    registry = Registry()
    assert registry.failures.keys() == SLIPS.keys()
    for name, (_, cause) in SLIPS.items():
        assert cause in registry.failures[name]
    assert {"linear", "xgboost", "raises", "mine"} <= {each.id for each in registry.all(Method)}


def test_a_disabled_plugin_is_not_imported(install):
    install(unwanted=MINE + HOOK)
    origin = next(s.origin for s in Registry().statuses if s.origin.name == "unwanted")
    del sys.modules["unwanted"]
    set_enabled(origin, False)
    with pytest.raises(InputError, match=r'Disabled in .*"unwanted"'):
        Registry().get(Method, "mine")
    assert "unwanted" not in sys.modules
    set_enabled(origin, True)
    assert Registry().get(Method, "mine").title == "Mine"


def test_nothing_is_loaded_for_lying_in_the_current_folder(install, monkeypatch):
    monkeypatch.chdir(install(stowaway=MINE + HOOK))
    assert {entry.package for entry in Registry().entries}.isdisjoint({"theirs"})
    assert "stowaway" not in sys.modules


def test_a_file_hides_no_library_and_its_functions_can_be_unpickled(tmp_path):
    (tmp_path / "pickle.py").write_text(MINE + HOOK)
    add_plugin_files([tmp_path / "pickle.py"] * 2)
    registry = Registry()
    mine = registry.get(Method, "mine")
    assert not registry.failures and sys.modules["pickle"] is pickle
    sent = pickle.dumps(mine.fit)
    del sys.modules[mine.__module__]
    assert pickle.loads(sent).__qualname__ == "Mine.fit"


def test_a_named_file_must_load(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        add_plugin_files([tmp_path / "idea.py"])
    (tmp_path / "idea.py").write_text("def (")
    add_plugin_files([tmp_path / "idea.py"])
    with pytest.raises(InputError, match=r'idea\.py". SyntaxError'):
        Registry().require_files()
    (tmp_path / "idea.py").unlink()
    assert "Cannot read" in Registry().failures["idea.py"]


def test_the_built_ins_load_without_any_heavy_library():
    code = (
        "import sys; from auditor.engine.plugins.registry import Registry; "
        "print(Registry().failures, "
        "{'torch', 'xgboost', 'scipy', 'matplotlib', 'PySide6'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{} set()"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"xgbost": {}}, "no such plugin"),
        ({"xgboost": {"deph": 1}}, 'no setting "deph"'),
        ({"xgboost": {"depth": 0}}, "xgboost.depth cannot be 0"),
    ],
)
def test_bad_settings(registry, settings, message):
    with pytest.raises(InputError, match=message):
        registry.check_settings(settings)
