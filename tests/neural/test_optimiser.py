import copy

import pytest
import torch

from auditor.neural.training import AdamW


@pytest.mark.parametrize("size", [0.1, 100], ids=["short gradients", "long gradients"])
def test_takes_the_steps_of_torchs_adamw(size):
    torch.manual_seed(0)
    ours = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.SiLU(), torch.nn.Linear(5, 1))
    theirs, optimiser = copy.deepcopy(ours), AdamW(ours, weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0.1)
    for x in torch.randn(30, 8, 3):
        optimiser.differentiate(size * (ours(x) - x[:, :1]).square().mean())
        optimiser.step(0.01)
        reference.zero_grad()
        (size * (theirs(x) - x[:, :1]).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
