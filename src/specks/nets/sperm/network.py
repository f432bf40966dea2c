"""The whole network, in either size."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.core.errors import SpecksError
from specks.nets.sperm.classifier import Classifier, stain_free
from specks.nets.sperm.pose import DNet, PNet, rotated_roi_align
from specks.nets.sperm.segmenter import Segmenter
from specks.nets.trunk import check_strides

CLASS_CONTEXT = 1.3
"""The classifier sees this many head lengths."""


@dataclass(frozen=True)
class SpermSettings:
    """The defaults are the compact network."""

    trunk: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    strides: tuple[int, ...] = (8, 16)
    """The trunk's maps that the neck joins, finest first."""
    size: int = 64
    """The side to which a window is resized for the trunk."""
    rank: int = 8
    """The rank of the LoRA adapters."""
    tune_upscaling: bool = True
    """Whether the decoder's last two convolutions learn too."""
    pose_side: int = 32
    pose_width: int = 16
    class_trunk: str | None = "resnet18.tv_in1k"
    """A ResNet for the aligned pixels. With none, the classifier reads the aligned embedding, as in the paper."""
    class_side: int = 64
    fusion: bool = True
    last_width: int = 192
    last_blocks: int = 1
    cells: int = 2
    """Stage 4 is pooled to this many cells a side. In an aligned head each cell is always the same part."""

    def __post_init__(self) -> None:
        check_strides(self.strides)
        if not 0 < self.size <= 2048 or self.size % self.strides[-1]:
            raise SpecksError(f"size must be a multiple of {self.strides[-1]} up to 2048, not {self.size}.")
        if min(self.rank, self.pose_width, self.last_width, self.last_blocks, self.pose_side // 8) < 1:
            raise SpecksError(
                "rank, pose_width, last_width and last_blocks must be 1 or more, and pose_side 8 or more."
            )
        if self.class_side < 32 or self.class_side % 16 or (self.class_trunk and "resne" not in self.class_trunk):
            raise SpecksError("class_side must be a multiple of 16 from 32, and class_trunk a ResNet or null.")


class Located(NamedTuple):
    embedding: Tensor
    logits: Tensor
    confidence: Tensor
    squares: Tensor
    axes: Tensor
    polarity: Tensor

    def directions(self) -> Tensor:
        """Unit vectors towards the acrosome."""
        return self.axes * ((self.polarity[:, None] >= 0).float() * 2 - 1)


def standardise(pixels: Tensor) -> Tensor:
    """Each colour of each (3, S, S) window to mean 0 and deviation 1, which undoes the lamp and the white balance."""
    centred = pixels - pixels.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((2, 3), keepdim=True) + (2 / 255) ** 2).sqrt()


def build_classifier(settings: SpermSettings, class_count: int) -> Classifier:
    s = settings
    return Classifier(s.class_trunk, class_count + 1, s.fusion, s.last_width, s.last_blocks, s.class_side, s.cells)


class SpermNetwork(nn.Module):
    def __init__(self, settings: SpermSettings, class_count: int) -> None:
        super().__init__()
        s = self.settings = settings
        self.segmenter = Segmenter(s.trunk, s.strides, s.size, s.rank, s.tune_upscaling)
        self.dnet, self.pnet = DNet(s.pose_side, s.pose_width), PNet(s.pose_side, s.pose_width)
        self.classifier = build_classifier(settings, class_count)

    def class_layers(self) -> list[tuple[nn.Linear, Tensor]]:
        """Return the output layer, with the class of every row. The last row, "not a head", has -1."""
        rows = torch.tensor([*range(self.classifier.output.out_features - 1), -1])
        return [(self.classifier.output, rows)]

    def locate(self, images: Tensor, points: Tensor) -> Located:
        """The outline and the pose of the head at each point. `images` are standardised."""
        embedding = self.segmenter.encode(images)
        logits = self.segmenter.decode(embedding, points)
        # The floor keeps faint doubts far from the head out of the moments, where they would weigh by the square.
        finer = functional.interpolate(logits, size=images.shape[2:], mode="bilinear")
        confidence = (2 * finer.sigmoid() - 0.5).clamp(0, 1)
        squares, axes = self.dnet(confidence)
        return Located(embedding, logits, confidence, squares, axes, self.pnet(images, squares.detach(), axes))

    def align(
        self, images: Tensor, masks: Tensor, squares: Tensor, directions: Tensor, embedding: Tensor | None = None
    ) -> Tensor:
        """What the classifier reads: each head with its acrosome to the right."""

        def sample(maps: Tensor) -> Tensor:
            return rotated_roi_align(maps, squares, directions, self.settings.class_side, CLASS_CONTEXT)

        if self.settings.class_trunk:
            both = sample(torch.cat([images, masks], 1))
            return stain_free(both[:, :3], both[:, 3:])
        return sample(self.segmenter.encode(images) if embedding is None else embedding)

    def classify(self, images: Tensor, found: Located) -> Tensor:
        """Logits of the classes, then of "not a head"."""
        aligned = self.align(images, found.confidence, found.squares, found.directions(), found.embedding)
        return self.classifier(aligned)
