"""A whole pass through the window, with its two sets of workers, runs the loader once."""

from auditor.engine.running.workers import Workers

COUNTING = """
import pathlib
from auditor.api import hookimpl
from auditor_plugins.loaders.tables import TableLoader

class Counting(TableLoader):
    "The built-in loader, which leaves a mark for each call."
    id, suffixes = "counting", (".counted",)

    def load(self, source, roles, context):
        with source.files[0].with_suffix(".calls").open("a") as calls:
            calls.write("|")
        context.note("The calls were counted.")
        return super().load(source, roles, context)

@hookimpl
def auditor_loaders():
    return [Counting]
"""


def test_a_file_is_read_once_and_again_when_it_changes(install_plugins, make_user, frame, tmp_path):
    file = tmp_path / "visits.counted"
    frame.to_csv(file, index=False)
    with install_plugins("counting", COUNTING) as (registry, workers), Workers(1) as spare:
        user = make_user(registry, workers, spare)
        user.open(file)
        user.look_ahead()
        user.click("Accept all")
        user.look_ahead()
        user.session.update_roles(ignore=("code",), confounders=("age",), numeric=("x",))
        user.look_ahead()
        assert user.bench.lookahead.answer("faults").problem is None
        assert user.bench.lookahead.profiles.environments == {"north": 60, "south": 60}
        user.session.update(methods=("uncontrolled",), checks=("performance",))
        user.click("Next step")
        user.look_ahead()
        assert "fits)" in user.bench.plugins.preset.currentText()
        user.click("Run audit")
        user.wait()
        user.export("Export fitted model", tmp_path / "model.safetensors")
        assert (tmp_path / "model.safetensors").is_file()
        assert "The calls were counted." in user.session.document.shown.report.provenance.notes
        assert file.with_suffix(".calls").read_text() == "|"

        frame[:100].to_csv(file, index=False)
        user.wait(lambda: user.session.document.preview.rows == 100)
        user.session.run()
        user.wait()
        assert user.session.document.shown.report.provenance.rows_read == 100
        assert file.with_suffix(".calls").read_text() == "||"
