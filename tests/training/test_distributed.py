import json
import os
import subprocess
import sys

import pytest

import specks


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_train_one_model_as_good_as_one_does(fields, tmp_path):
    # Long and plain enough for both runs to settle. Half way there, seeds differ by 0.3.
    plain = ("augment.mosaic=0", "augment.rotation=0", "augment.stretch=0", "augment.camera=0")
    options = ["--steps", "350", "--scale", "0.5", "--crop", "96", "--no-pretrained", "--device", "cpu"]
    options += [f"--set={setting}" for setting in plain]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command = [*launch, "-m", "specks", "train", fields, "--out", tmp_path / "two", "--batch", "4", *options]
    ran = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("Wrote") == 1 and [path.name for path in tmp_path.iterdir()] == ["two"]
    assert "2 processes" in json.loads((tmp_path / "two/training.json").read_text())["device"]

    overrides, start = specks.Overrides(scale=0.5, crop=96, batch=8, set=plain), specks.Start(no_pretrained=True)
    specks.train(fields, tmp_path / "one", steps=350, overrides=overrides, start=start, device="cpu")
    one, two = (specks.evaluate(tmp_path / name, fields, split="all").overall.ap50 for name in ("one", "two"))
    assert two > max(0.9, one - 0.05)
