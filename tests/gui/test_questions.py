"""An error that one choice mends is answered in place, and a model's outputs can be described."""

from dataclasses import replace

import pytest

from auditor.api import InputError, Option, Roles, Source, Table
from auditor.engine.audit.preview import Preview, summarise
from auditor.engine.study import Study
from auditor.gui.state.answers import OptionPrompt
from auditor.gui.state.document import Document

PLUGINS = """
import pandas as pd
from auditor.api import Check, InputError, Loader, Option, Section, Settings, Table, hookimpl

class Marks(Settings):
    mark: str = ""

class Marked(Loader):
    id, title, suffixes = "marked", "Marked", (".marked",)
    settings: Marks
    def load(self, source, roles, context):
        if not self.settings.mark:
            raise InputError("The mark is unclear.", Option("marked.mark", (".", "<b>,</b>")))
        return Table(pd.read_csv(source.files[0]))

class Asks(Check):
    id, title = "asks", "Asks"
    def run(self, data, context):
        if not data.roles.classes:
            raise InputError("The order is unknown.", Option("classes", data.classes, ordered=True))
        return Section(summary=" then ".join(data.roles.classes))

@hookimpl
def auditor_loaders():
    return [Marked]

@hookimpl
def auditor_checks():
    return [Asks]
"""


@pytest.fixture(scope="module")
def asking(install_plugins):
    with install_plugins("asking", PLUGINS) as engine:
        yield engine


@pytest.fixture
def document(registry, frame, table):
    study = Study(data=Source(files=(table,)), roles=Roles(target="y"))
    return Document(
        registry, study, preview=Preview(120, summarise(Table(frame), Roles()), None, (), None)
    )


def test_a_loaders_setting_is_asked_for_where_reading_stopped(make_user, asking, table):
    user = make_user(*asking)
    user.open(table.rename(table.with_suffix(".marked")))
    page = user.bench.data
    assert user.reads(page.banner) == "The mark is unclear.\nMark"
    user.pick(page.question.picker, "<b>,</b>")
    user.click("Apply", page.banner)
    user.wait()
    assert user.session.study.settings == {"marked": {"mark": "<b>,</b>"}}
    assert page.banner.isHidden() and user.session.document.preview.rows == 120
    user.session.undo()
    user.wait()
    assert page.question.isVisible()


def test_an_order_is_asked_for_and_the_audit_runs_again(make_user, asking, table):
    user = make_user(*asking)
    user.open(table)
    user.session.update(roles=Roles(target="y", predictions=()), checks=("asks",))
    user.click("Run audit")
    user.wait()
    assert "The order is unknown." in user.reads() and "--" not in user.reads()
    user.click("Move down")
    user.click("Apply and run")
    user.wait()
    assert user.session.document.shown.report.sections[0].summary == "severe then mild then well"
    user.session.undo()
    assert user.session.study.roles.classes == ()


def test_an_error_with_no_option_asks_nothing(user, table):
    user.open(table)
    user.click("Run audit")
    assert user.bench.roles.banner.isVisible() and user.bench.roles.question.isHidden()


@pytest.mark.parametrize(
    ("before", "option", "answer", "after"),
    [
        (
            {"scale": ("x=logit", "a=b=score")},
            Option("scale", ("percent", "score"), "x"),
            ["percent"],
            {"scale": ("a=b=score", "x=percent")},
        ),
        ({"positive": ("ill",)}, Option("positive", ("mild",)), ["mild"], {"positive": ("mild",)}),
        ({"ignore": ("code",)}, Option("subject"), ["code"], {"subject": "code"}),
        ({"numeric": ("code",)}, Option("categorical"), ["code"], {"categorical": ("code",)}),
        ({}, Option("prediction", ("x",)), ["x"], {"predictions": ("x",)}),
        (
            {},
            Option("covariate", ("x", "age"), ordered=True),
            ["age", "x"],
            {"covariates": ("age", "x")},
        ),
        ({}, Option("trained_on", ("none", "all")), ["all"], {"trained_on": "all"}),
    ],
)
def test_an_answer_replaces_only_what_it_is_about(document, before, option, answer, after):
    document.edit(document.study.model_copy(update={"roles": Roles(target="y", **before)}))
    assert OptionPrompt(option, document).answered(answer).roles == Roles(target="y", **after)


def test_typed_answers_are_converted_and_judged(document):
    document.edit(OptionPrompt(Option("table.missing"), document).answered(["-9, -99"]))
    study = OptionPrompt(Option("table.missing", ("?",)), document).answered(["?"])
    assert study.settings == {"table": {"missing": ["-9", "-99", "?"]}}
    assert OptionPrompt(Option("encoding"), document).answered(["cp1252"]).data.encoding == "cp1252"
    for key in ("seed", "xgboost.depth"):
        with pytest.raises(InputError, match="integer"):
            OptionPrompt(Option(key), document).answered(["deep"])
    assert not OptionPrompt(Option("nobody.knows"), document).can_be_answered


def test_scale_and_classes_have_controls_and_follow_the_tags(user, table):
    user.open(table)
    user.session.tag(Roles(target="y", predictions=("x",)))
    user.click("Next step")
    card, roles = user.bench.plugins.own_model, user.session.study.roles
    user.pick(card.scales["x"], "Logit")
    user.pick(card.ordered, "In this order")
    user.click("Move down", card)
    stated = {"scale": ("x=logit",), "classes": ("severe", "mild", "well")}
    assert user.session.study.roles == roles.model_copy(update=stated)
    tagging = user.session.document.tagging
    assert tagging.with_role(["age"], ()).scale == ("x=logit",)
    assert tagging.with_role(["x"], ("covariate",)).scale == ()
    assert tagging.with_column("target", "code").classes == ()


def test_a_scale_follows_columns_that_become_one_model(document, frame):
    wide = frame.assign(p_mild=30, p_severe=30, p_well=40)
    document.preview = replace(document.preview, columns=summarise(Table(wide), Roles()))
    roles = Roles(target="y", predictions=("p_mild",), scale=("p_mild=percent", "file=logit"))
    document.edit(document.study.model_copy(update={"roles": roles}))
    roles = document.tagging.with_role(["p_severe", "p_well"], ("prediction",))
    assert (roles.predictions, roles.scale) == (("p",), ("file=logit", "p=percent"))


def test_a_column_that_one_setting_would_mend_asks_for_it_while_tagging(user, frame, tmp_path):
    frame.drop(columns="x").assign(cost=[f"{n % 9 + 1},250" for n in range(120)]).to_csv(
        tmp_path / "costs.csv", index=False
    )
    user.open(tmp_path / "costs.csv")
    page = user.bench.roles
    assert '"cost"' in user.reads(page.assumed) and "--" not in user.reads()
    assert not user.bench.data.question.isHidden()
    user.pick(page.assumed.question.picker, "comma")
    user.click("Apply", page.assumed)
    user.wait()
    assert user.session.document.tagging.columns["cost"].kind == "numeric"
    assert page.assumed.question.isHidden() and user.bench.data.banner.isHidden()


def test_the_order_of_a_predictions_bands_leaves_with_it(document):
    roles = Roles(target="y", predictions=("site", "x"), classes=("south", "north"))
    document.edit(document.study.model_copy(update={"roles": roles}))
    assert document.tagging.with_role(["x"], ()).classes == roles.classes
    assert document.tagging.with_role(["site"], ()).classes == ()
