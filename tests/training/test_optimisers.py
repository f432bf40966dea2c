import pytest
import torch

from specks.training.optimisers import Muon


@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (48, 16, 3, 3)])
def test_muon_takes_the_step_of_torchs_muon_where_a_layer_is_one_block(shape):
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(shape))
    theirs = torch.nn.Parameter(ours.detach().flatten(1).clone())
    start = theirs.detach().clone()
    optimisers = (
        Muon([{"params": [ours], "lr": 0.01, "weight_decay": 0.05}], momentum=0.9, rows=64),
        torch.optim.Muon([theirs], lr=0.01, weight_decay=0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.flatten(1).clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (theirs - start).norm()  # torch iterates in bfloat16
