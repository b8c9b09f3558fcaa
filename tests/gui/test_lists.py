"""Settings that name something are lists, and methods are listed by family."""

from PySide6.QtWidgets import QWidget

from auditor.api import Backbone, Method, Roles
from auditor.gui.state.fields import form_fields
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.tick_grid import TickGrid


def test_settings_offer_the_known_methods_and_columns(user, table):
    user.open(table)
    user.session.tag(Roles(target="y", environment="site"))
    user.window.go("plugins")

    def editor(id, name, kind):
        entry = next(each for each in user.bench.plugins.entries if each.plugin.id == id)
        entry.disclose.click()
        return entry.findChild(QWidget, f"{id}.{name}").findChild(kind)

    user.pick(editor("search", "method", Picker), "linear")
    grid = editor("whatif", "features", TickGrid)
    assert grid.entries.names == ["x", "age", "code"]
    user.click_cell(grid, 1)
    assert user.session.study.settings == {
        "search": {"method": "linear"},
        "whatif": {"features": ["age"]},
    }
    user.click_cell(grid, 1)
    assert "whatif" not in user.session.study.settings


def test_every_choice_of_a_backbone_is_a_list(user, registry):
    fields = [f for m in registry.all(Method) for f in form_fields(m) if f.name == "backbone"]
    ids = {each.id for each in registry.all(Backbone)}
    assert fields and all(set(user.session.document.known_values(f)) > ids for f in fields)


def test_methods_that_apply_come_first_and_the_others_say_why(user, table, registry):
    user.open(table)
    user.session.tag(Roles(target="y"))
    user.window.go("plugins")
    user.wait()
    page, choices = user.bench.plugins, user.session.document.choices
    folds = sorted(page.families.folds.items(), key=lambda each: each[1].y())
    assert len(folds) == len({each.family for each in registry.all(Method)})
    can_run = []
    for family, fold in folds:
        own = [e for e in page.entries if getattr(e.plugin, "family", None) == family]
        assert all(each.plugin.title in user.reads(fold) or each.isVisible() for each in own)
        fold.unfold(True)
        user.wait()
        reasons = [choices.unmet(each.plugin) for each in sorted(own, key=lambda each: each.y())]
        assert reasons == sorted(reasons, key=bool)
        assert all(reason in user.reads(fold) for reason in filter(None, reasons))
        can_run.append(reasons[0] is None)
    assert can_run == sorted(can_run, reverse=True)
    assert "Cannot run. It needs an environment column" in user.reads(page.families)
