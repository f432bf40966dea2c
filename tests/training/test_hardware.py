import pytest

import specks


@pytest.mark.slow
def test_training_needs_no_foreach_kernels(fields, tmp_path, monkeypatch):
    """Stands in for Apple's GPU, which has none."""
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *_: False)
    model = specks.train(fields, tmp_path / "model", steps=2, start=specks.Start(no_pretrained=True))
    assert model.card.classes == ("oocyst",)
