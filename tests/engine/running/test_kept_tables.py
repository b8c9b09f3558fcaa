"""A loader runs again when, and only when, something that it could see has changed."""

import copy
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from auditor.api import Loader, Roles, Settings, Source, Table
from auditor.engine.files import file_digest
from auditor.engine.plugins.registry import Entry, Registry
from auditor.engine.running import kept_tables
from auditor.engine.running.context import JobContext
from auditor.engine.running.kept_tables import KeptTables
from auditor.engine.study import Study, revise
from sample_tables import clinic
from waiting import eventually


class LinesSettings(Settings):
    skip: int = 0


@pytest.fixture
def lines(tmp_path):
    """A loader, whose `load_kept` loads as a job does, and gives the table and the notes."""
    registry, folder = Registry(), tmp_path / "kept"
    folder.mkdir()

    class Lines(Loader):
        id, title, suffixes = "lines", "Lines", (".lines",)
        settings: LinesSettings
        calls, file = 0, tmp_path / "a.lines"

        def also(self, table, roles, context):
            return table

        def load(self, source, roles, context):
            Lines.calls += 1
            context.note("Each line is a row.")
            cells = pd.DataFrame({"x": source.files[0].read_text().split()})
            return self.also(Table(cells, (file_digest(source.files[0]),)), roles, context)

        @classmethod
        def load_kept(cls, software="1", preview=False, **choices):
            study = revise(Study(data=Source(files=(cls.file,))), choices)
            context = JobContext(study, registry, kept_tables=KeptTables(folder, software))
            return list(context.load_table(preview=preview).cells["x"]), context.notes

    Lines.file.write_text("a b")
    registry.entries.append(Entry("loader", Lines, "theirs", "1"))
    return Lines


def test_a_kept_table_brings_its_notes_whatever_roles_the_loader_ignored(lines):
    for choices in ({"preview": True}, {"target": "x"}, {"settings": {"xgboost": {"depth": 2}}}):
        assert lines.load_kept(**choices) == (["a", "b"], ["Each line is a row."])
    assert lines.calls == 1


@pytest.mark.parametrize(
    "change",
    [{"software": "2"}, {"encoding": "cp1252"}, {"seed": 1}, {"settings": {"lines": {"skip": 1}}}],
)
def test_what_a_loader_can_see_has_it_run_again(lines, change):
    lines.load_kept()
    lines.load_kept(**change)
    assert lines.calls == 2


def test_a_changed_file_is_read_again_though_its_size_and_time_are_the_same(lines):
    lines.load_kept()
    before = lines.file.stat()
    lines.file.write_text("c d")
    os.utime(lines.file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lines.load_kept()[0] == ["c", "d"]


def test_a_file_that_changed_as_it_was_read_is_not_kept(lines):
    def change(self, table, roles, context):
        lines.file.write_text("c d")
        return table

    lines.also = change
    lines.load_kept()
    lines.file.write_text("a b")
    lines.load_kept()
    assert lines.calls == 2


@pytest.mark.parametrize(
    "look",
    [
        lambda roles: roles.causal,
        lambda roles: roles.tiered,
        lambda roles: roles.model_dump(),
        lambda roles: roles.model_dump_json(),
        lambda roles: roles.model_copy(update={"target": "y"}),
        lambda roles: roles == Roles(),
        lambda roles: pickle.loads(pickle.dumps(roles)),
        lambda roles: copy.deepcopy(roles),
        dict,
        hash,
        str,
    ],
)
def test_every_way_to_look_at_a_role_counts(lines, look):
    seen = []
    lines.also = lambda self, table, roles, context: seen.append(look(roles)) or table
    for causal in ((), ("x",), ("x",)):
        lines.load_kept(causal=causal)
    assert seen == [look(Roles()), look(Roles(causal=("x",)))]


def test_a_second_file_is_followed_if_declared_and_otherwise_nothing_is_kept(lines):
    labels = lines.file.with_suffix(".labels")
    labels.write_text("1")
    lines.also = lambda self, table, *_: replace(table, files=(*table.files, file_digest(labels)))
    lines.load_kept()
    lines.load_kept()
    assert lines.calls == 2
    lines.parts = classmethod(lambda cls, path: (labels,))
    for text in "112":
        labels.write_text(text)
        lines.load_kept()
    assert lines.calls == 4


def test_a_table_that_rests_on_another_is_not_kept(lines, tmp_path):
    other = Source(files=(tmp_path / "other.csv",))
    lines.also = lambda self, table, roles, context: context.read_table(other)
    for cells in (["p", "q"], ["r", "s"]):
        pd.DataFrame({"x": cells, "n": [1, 2]}).to_csv(other.files[0], index=False)
        assert lines.load_kept()[0] == cells


def test_an_abridged_preview_never_stands_in_for_the_table(lines):
    lines.preview = lambda *_: Table(pd.DataFrame({"x": ["a"]}))
    assert lines.load_kept(preview=True)[0] == ["a"]
    assert lines.load_kept()[0] == ["a", "b"]


def test_earlier_tables_give_way_and_a_damaged_one_is_loaded_again(lines, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_tables, "_MOST_BYTES_OF_EARLIER_TABLES", 0)
    for seed in range(6):
        lines.load_kept(seed=seed)
    files = list((tmp_path / "kept").iterdir())
    assert len(files) == 1
    for file in files:
        file.write_bytes(b"damaged")
    assert lines.load_kept(seed=5)[0] == ["a", "b"]


PROGRAM = """
import pathlib
from auditor.engine.audit.preview import PreviewJob
from auditor.engine.running.runner import run_job
from auditor.engine.running.workers import Workers
from auditor.engine.study.study_file import starting_study
workers = Workers(1)
run_job(PreviewJob(study=starting_study([pathlib.Path("t.csv")])), workers)
print(flush=True)
exec(input())
"""


@pytest.mark.parametrize("ending", ["workers.stop(); input()", "pass", "import os; os._exit(9)"])
def test_no_copy_outlasts_the_workers_or_the_program(tmp_path, ending):
    clinic().to_csv(tmp_path / "t.csv", index=False)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | dict.fromkeys(("TMPDIR", "TEMP"), str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, **pipes
    ) as program:
        program.stdout.readline()
        assert len(list(tmp_path.glob("confound-auditor-*/*.table"))) == 1
        print(ending, file=program.stdin, flush=True)
        assert eventually(lambda: not list(tmp_path.glob("confound-auditor-*")))
