"""A network's layer and a joined file are chosen in the window."""

import numpy as np
import pytest
import torch
from PySide6.QtWidgets import QPushButton

from auditor.api import Method, Roles


@pytest.mark.filterwarnings("ignore")
def test_a_layer_is_picked_and_the_refit_is_ticked(user, table, tmp_path):
    layers = [torch.nn.Linear(2, 2), torch.nn.ReLU(), torch.nn.Linear(2, 2), torch.nn.Tanh()]
    net, path = torch.nn.Sequential(*layers, torch.nn.Linear(2, 1)), tmp_path / "net.onnx"
    torch.onnx.export(net, (torch.ones(1, 2),), path, dynamo=False)
    user.open(table)
    user.session.tag(Roles(target="x", confounders=("age",)))
    card = user.bench.plugins.own_model
    user.will_answer(path)
    card.files.findChildren(QPushButton)[0].click()
    assert user.session.document.choices.picked(Method) == ("refit",)
    assert card.layer.count() == 3 and card.preparation.isHidden()
    user.pick(card.layer, "/1/Relu_output_0")
    assert user.session.study.roles.layer == "/1/Relu_output_0"
    user.pick(card.trained_on, "All of these rows")
    assert user.session.document.choices.picked(Method) == ()


def test_an_embedding_is_joined_once_the_subject_is_tagged(user, frame, tmp_path):
    ids = [f"p{n}" for n in range(len(frame))]
    frame.assign(id=ids).to_csv(tmp_path / "t.csv", index=False)
    np.savez(tmp_path / "e.npz", ids=ids, features=np.ones((len(frame), 2)))
    user.open(tmp_path / "t.csv")
    user.will_answer(tmp_path / "e.npz")
    user.bench.data.joined.findChildren(QPushButton)[0].click()
    user.wait()
    assert "joined by the subject" in user.bench.data.preview.notes.toPlainText()
    user.session.tag(Roles(target="x", subject="id", covariates=("code",)))
    user.wait()
    assert user.session.document.tagging.members["embedding"] == {"emb_0", "emb_1"}
    user.session.tag(user.session.document.tagging.with_role(["emb_0", "emb_1"], ()))
    assert user.session.document.tagging.members["covariate"] == {"code"}
