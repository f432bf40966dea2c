"""An ImageNet network from timm, cut down to the feature maps that a detector needs."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import EfficientNetFeatures, MobileNetV3Features
from torch import Tensor, nn

from specks.core.errors import SpecksError
from specks.core.progress import Progress
from specks.nets.depthwise import speed_up_depthwise

HOST = "huggingface.co"
LARGE_TRUNK = "convnext_atto.d2_in1k"
"""Tells look-alikes apart better than the default trunk. It takes twice as long to learn, and five times to run."""


def fetch_weights(repository: str, name: str, announced: str, remedy: str, offline: bool, progress: Progress) -> Path:
    """Return a repository's cached weights, or download them. `name` is for errors and `announced` for progress."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    if offline:
        raise SpecksError(f"{name} is not on this machine (--offline). {remedy}")
    progress.say(f"Downloading {announced} from {HOST}, once.")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the client raises its own errors, and those of its HTTP library
        raise SpecksError(f"{name} could not be downloaded. {remedy}") from error


def check_strides(strides: Sequence[int]) -> None:
    """Refuse strides whose maps a top-down neck cannot join."""
    if not strides or any(b != 2 * a for a, b in pairwise(strides)):
        raise SpecksError(f"strides must double from one to the next, such as 8,16,32, not {strides}.")


def _path_in(body: nn.Module, path: str) -> str:
    """Return a layer's path in a feature extractor, where timm may have renamed `stages.0` to `stages_0`."""
    return path if hasattr(body, path.partition(".")[0]) else path.replace(".", "_", 1)


class Trunk(nn.Module):
    """Maps RGB in 0 to 1 to one feature map for each of `strides`. Its weights are random until `load`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, strides: Sequence[int]) -> None:
        super().__init__()
        # timm reads a name with a prefix, such as hf-hub:, as a request to fetch or open something.
        if ":" in name or not timm.is_model(name):
            raise SpecksError(f"timm has no network named {name!r}. Try resnet18.tv_in1k.")
        try:
            with torch.device("meta"):
                outline: Any = timm.create_model(name, features_only=True)
                offered = outline.feature_info.reduction()
        except RuntimeError as error:
            raise SpecksError(f"{name} cannot serve as a trunk: {error}") from error
        if not set(strides) <= set(offered):
            raise SpecksError(f"The trunk {name} has strides {offered}, but {list(strides)} are needed.")
        self.name, self.stride = name, max(strides)
        body: Any = timm.create_model(name, features_only=True, out_indices=[offered.index(s) for s in strides])
        self.channels: list[int] = body.feature_info.channels()
        if isinstance(body, EfficientNetFeatures | MobileNetV3Features):  # these run the stages past the last output
            body.blocks = body.blocks[: max(body.feature_info.get("stage"))]
        speed_up_depthwise(body)
        self._ends = {entry["reduction"]: _path_in(body, entry["module"]) for entry in body.feature_info.info}
        config = body.pretrained_cfg
        self.body: Any = body
        self.register_buffer("mean", torch.tensor(config["mean"]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(config["std"]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body((images - self.mean) / self.deviation)

    def freeze(self, stride: int) -> None:
        """Stop the layers up to the map of `stride` from learning, their batch statistics too."""
        ends = tuple(f"{name}." for reduction, name in self._ends.items() if reduction <= stride)
        modules = list(self.body.named_modules())
        inside = [i for i, (name, _) in enumerate(modules) if f"{name}.".startswith(ends)]
        for _, module in modules[: max(inside, default=-1) + 1]:
            module.training = False
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)

    def fetch(self, *, offline: bool, progress: Progress) -> Path:
        """Return the file of pretrained weights, downloaded only if it is not in the cache."""
        repository = self.body.pretrained_cfg.get("hf_hub_id")
        if not repository:
            raise SpecksError(f"timm has no pretrained weights for {self.name}. Give --trunk-file or --no-pretrained.")
        remedy = (
            f"Fetch https://{HOST}/{repository}/resolve/main/model.safetensors on another machine and pass it with "
            "--trunk-file FILE, or start from random weights with --no-pretrained."
        )
        what = f"pretrained trunk {self.name}"
        return fetch_weights(repository, f"The {what}", f"the {what}", remedy, offline, progress)

    def load(self, file: Path) -> None:
        try:
            weights = {_path_in(self.body, path): tensor for path, tensor in load_file(file).items()}
            missing = self.body.load_state_dict(weights, strict=False).missing_keys
        except (OSError, SafetensorError, RuntimeError) as error:
            raise SpecksError(f"{file} is not a safetensors file of {self.name}: {error}") from error
        if missing:
            raise SpecksError(f"{file} does not hold the weights of {self.name}: {missing[0]} is missing.")
