import os
import shutil

import pytest

from auditor.api import InputError, Roles, Source
from auditor.engine.study import Study, revise
from auditor.engine.study.study_file import data_problems, load_study, save_study


def test_a_study_moves_with_its_folder(tmp_path):
    def study_in(folder):
        return Study(
            data=Source(files=(folder / "data" / "a.csv",), images=folder / "scans"),
            roles=Roles(target='say "年龄"', positive=("<30",)),
            settings={"xgboost": {"depth": 3}, "refit": {"population_file": str(folder / "p.csv")}},
            seed=7,
        )

    (tmp_path / "old").mkdir()
    save_study(study_in(tmp_path / "old"), tmp_path / "old" / "study.toml")
    assert str(tmp_path) not in (tmp_path / "old" / "study.toml").read_text(encoding="utf-8")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert load_study(tmp_path / "new" / "study.toml") == study_in(tmp_path / "new")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "format 3"),
        ("seed = 1", "no format number"),
        ("format = ", "not valid TOML"),
        ("format = 1\n[roles]\ntraget = 'y'", "roles.traget"),
    ],
)
def test_a_bad_study_names_its_fault(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "study.toml")


def test_revising_merges_settings_and_replaces_the_rest():
    study = Study(roles=Roles(target="a", subject="id"), settings={"xgboost": {"depth": 3}})
    revised = revise(study, {"target": "b", "seed": 2, "settings": {"xgboost": {"rounds": 9}}})
    assert (revised.roles, revised.seed) == (Roles(target="b", subject="id"), 2)
    assert revised.settings == {"xgboost": {"depth": 3, "rounds": 9}}


def test_moved_and_changed_data_is_named_and_the_study_still_opens(tmp_path):
    files = [tmp_path / name for name in ("same.csv", "moved.csv", "changed.csv")]
    for file in files:
        file.write_text("x")
    study = Study(data=Source(files=tuple(files)), methods=("not-installed",))
    save_study(study, tmp_path / "s.toml")
    assert data_problems(tmp_path / "s.toml") == []
    files[1].unlink()
    files[2].write_text("y")
    moved, changed = data_problems(tmp_path / "s.toml")
    assert 'moved.csv" is not where' in moved and '"changed.csv" has changed' in changed
    assert load_study(tmp_path / "s.toml") == study


def annex(file):
    """Replace the file with a link to its content, as `datalad save` does."""
    content = file.parent / ".git/annex/objects/Xq" / f"MD5E-{file.stem}{file.suffix}"
    content.parent.mkdir(parents=True, exist_ok=True)
    file.rename(content)
    file.symlink_to(content.relative_to(file.parent))


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_a_shortcut_to_a_study_is_followed_but_no_link_into_an_annex(tmp_path):
    tree = tmp_path / "tree"
    tree.mkdir()
    (tree / "t.csv").write_text("x")
    annex(tree / "t.csv")
    study = Study(data=Source(files=(tree / "t.csv",)))
    save_study(study, tree / "s.toml")
    annex(tree / "s.toml")
    (tmp_path / "shortcut.toml").symlink_to(tree / "s.toml")
    assert "annex" not in (tree / "s.toml").read_text()
    for path in (tree / "s.toml", tmp_path / "shortcut.toml"):
        assert load_study(path) == study and data_problems(path) == []


def test_a_network_path_is_refused_without_a_look(tmp_path):
    (tmp_path / "s.toml").write_text("format = 1\n[data]\nfiles = ['//localhost/share/t.csv']")
    with pytest.raises(InputError, match="network address"):
        load_study(tmp_path / "s.toml")
