"""What the role table shows is what the engine will use."""

import random

import pytest

from auditor.api import Roles, Source
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.data.role_rules import complete_roles
from auditor.gui.state.tagging import ROLES, TIERS, Tagging

NAMES = list("abcdef")


def preview(file_column=None):
    columns = tuple(ColumnSummary(name, "numeric", 0, 2, (), {}, "binary") for name in NAMES)
    return Preview(100, columns, file_column, (), None)


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("file_column", [None, "f"])
def test_any_edits_give_roles_that_the_engine_reads_as_shown(images, file_column):
    chance, roles = random.Random(0), Roles()
    source = Source(image_column="a" if images else None)
    for _ in range(1500):
        before, name = Tagging(roles, preview(file_column), images), chance.choice(NAMES)
        role = chance.choice(list(ROLES))
        edits = [
            before.with_role([name], role),
            before.with_tier([name], chance.choice([None, *TIERS])),
            before.with_orthogonalised([name], chance.random() < 0.5),
            before.with_subgroups_toggled([name]),
            before.with_second_environment(chance.choice([name, None])),
            before.with_column(chance.choice(["environment", "time"]), chance.choice([name, None])),
        ]
        roles = chance.choices(edits, [4, 1, 1, 1, 1, 1])[0]
        after = Tagging(roles, before.preview, images)
        used = complete_roles(roles, NAMES, file_column, source)
        assert after.members["covariate"] == set(used.covariates)
        assert after.members["confounder"] == set(used.confounders)
        assert after.members["environment"] == set(used.environment_columns)
        assert after.members["embedding"] == set(used.embedding)
        assert after.members["prediction"] == set(used.predictions)
        assert after.members["time"] == {used.time} - {None}
        if roles is edits[4] or roles is edits[5]:
            continue
        assert after.subgroups - {name} == before.subgroups - {name}
        if roles is edits[3]:
            assert after.members == before.members
        if roles is edits[0] and name != file_column:
            assert after.role(name) == role
        for part in ("covariate", "confounder"):
            assert after.members[part] - {name, file_column} == before.members[part] - {
                name,
                file_column,
            }


def test_a_column_for_each_class_is_one_model_and_patterns_survive_other_edits():
    names = ["y", "m_lo", "m_mid", "m_hi", "e1", "e2", "z"]
    levels = dict.fromkeys(["lo", "mid", "hi"], 9)
    columns = tuple(ColumnSummary(n, "numeric", 0, 3, (), levels, "multiclass") for n in names)
    data = Preview(27, columns, None, (), None)
    roles = Tagging(Roles(embedding=("e*",)), data).with_role(names[1:4], ("prediction",))
    roles = Tagging(roles, data).with_column("target", "y")
    assert roles == Roles(target="y", predictions=("m",), embedding=("e*",))
    assert complete_roles(roles, names, None, Source()).covariates == ("e1", "e2", "z")
    assert not Tagging(roles, data).absent


def test_named_covariates_keep_their_order():
    roles = Tagging(Roles(covariates=("c", "b")), preview()).with_role(["a"], ("covariate",))
    assert roles.covariates == ("c", "b", "a")


def test_a_former_target_does_not_become_an_input():
    roles = Tagging(Roles(target="a", positive=("1",)), preview()).with_column("target", "b")
    assert roles == Roles(target="b", ignore=("a",))


def test_ignoring_the_last_named_covariate_does_not_bring_in_the_rest():
    roles = Tagging(Roles(target="a", covariates=("b",)), preview()).with_role(["b"], ())
    assert complete_roles(roles, NAMES, None, Source()).covariates == ()
