import pytest


@pytest.fixture(autouse=True)
def seeded():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture(scope="session")
def labelled():
    """Makes the targets of one image, with one more row that is padding."""
    import torch

    from specks.nets.detector import Targets

    def labelled(boxes, classes=None, ignore=(0, 0, 0, 0)):
        return Targets(
            torch.tensor([[*boxes, [0, 0, 0, 0]]], dtype=torch.float32),
            torch.tensor([[*(classes or [0] * len(boxes)), -1]]),
            torch.tensor([[ignore]], dtype=torch.float32),
        )

    return labelled
