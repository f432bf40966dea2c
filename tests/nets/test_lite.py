import pytest
import torch

from specks import SpecksError
from specks.nets.architectures import architecture
from specks.nets.detector import Targets


def pull(favour_rare, counts):
    """How much harder an object of the second class pulls on the output than one just like it of the first."""
    network = architecture("lite").build({"favour_rare": favour_rare, "class_counts": counts}, 2)
    output = torch.zeros(2, 7, 8, 8, requires_grad=True)
    boxes = torch.tensor([[[18, 18, 42, 42.0]]] * 2)
    network.loss([output], Targets(boxes, torch.tensor([[0], [1]]), torch.zeros(2, 1, 4))).backward()
    common, rare = output.grad[:, :4].abs().sum((1, 2, 3))
    return float(rare / common)


def test_a_rare_class_weighs_more_only_when_asked_and_up_to_a_limit():
    assert pull(0, (400, 100)) == pull(0.5, ()) == pytest.approx(1)
    assert pull(0.5, (400, 100)) == pytest.approx(2)
    assert pull(0.5, (400, 0)) == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("settings", "cause"), [((2, ()), "favour_rare.*equal to 1"), ((0.5, (3,)), "each of the 2 classes")]
)
def test_bad_weights_are_refused(settings, cause):
    with pytest.raises(SpecksError, match=cause):
        pull(*settings)
