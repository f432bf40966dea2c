"""The outliner: a tiny U-Net from a crop round one object to its mask, and to the IoU that it expects of that mask."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from specks.nets.blocks import upsample

WIDTHS = (16, 32, 48)
"""At strides 2, 4 and 8. ONNX Runtime's fast kernels need multiples of 16."""


class OutlinerNetwork(nn.Module):
    """Maps (B, S, S, 4) uint8 crops, RGB and a prompt, to mask logits (B, S / 2, S / 2) and IoU logits (B,).

    The logits vary smoothly, so their zero level places an edge far more finely than their grid.
    """

    def __init__(self) -> None:
        super().__init__()
        unit, (fine, small, middle) = Conv2dNormActivation, WIDTHS
        self.encoder = nn.ModuleList(
            [
                unit(4, fine, 4, 2, 1),
                nn.Sequential(unit(fine, small, 3, 2), unit(small, small)),
                nn.Sequential(unit(small, middle, 3, 2), unit(middle, middle)),
            ]
        )
        self.context = unit(middle, middle, dilation=2)
        self.decoder = nn.ModuleList([unit(middle, small), unit(small, fine), unit(fine, fine)])
        self.mask = nn.Conv2d(fine, 1, 1)
        self.iou = nn.Sequential(nn.Linear(middle + fine + 2, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        x, skips = standardise(crops), []
        for layer in self.encoder:
            skips.append(x := layer(x))
        context = skips.pop() + self.context(x)
        x = self.decoder[0](context)
        for layer in list(self.decoder)[1:]:
            x = layer(upsample(x) + skips.pop())
        # At this gain a logit crosses the edge steeply after few steps.
        logits = 3 * self.mask(x)[:, 0].float()
        share = logits.detach().sigmoid()
        area, doubt = share.mean((1, 2)), (share * (1 - share)).mean((1, 2))
        summary = torch.stack([area, 10 * doubt / (area + 0.01)], 1)
        return logits, self.iou(torch.cat([context.mean((2, 3)), x.mean((2, 3)), summary], 1))[:, 0].float()


def standardise(crops: Tensor) -> Tensor:
    """Centre each colour of each crop, and scale the three together. Return (B, 4, S, S) with the prompt."""
    x = crops.permute(0, 3, 1, 2).float()
    sparse = x[:, :3, ::3, ::3]
    mean = sparse.mean((2, 3), keepdim=True)
    gain = ((sparse - mean).square().mean((1, 2, 3), keepdim=True) + 9).rsqrt()
    return (x - functional.pad(mean, (0, 0, 0, 0, 0, 1))) * torch.cat([gain, gain, gain, gain * 0 + 1 / 128], 1)


def outliner_loss(logits: Tensor, iou_logits: Tensor, masks: Tensor) -> Tensor:
    """Return the cross-entropy and Dice losses against (B, S, S) soft masks, plus the loss of the predicted IoU.

    An empty mask teaches only the IoU, so that a faint object still gets an outline.
    """
    drawn, ious = masks.amax((1, 2)) > 0, mask_ious(logits.detach(), masks)
    return mask_loss(logits[drawn], masks[drawn]) + 0.2 * functional.binary_cross_entropy_with_logits(iou_logits, ious)


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the binary cross-entropy plus the Dice loss of (B, s, s) logits against (B, S, S) masks."""
    fine = _resized(logits, masks)
    found = fine.sigmoid()
    # Masks are soft at their edges, where only the squared form of Dice is at its best for the right answer.
    dice = 2 * (found * masks).sum((1, 2)) / ((found.square() + masks.square()).sum((1, 2)) + 1)
    return functional.binary_cross_entropy_with_logits(fine, masks) + 1 - dice.mean()


def mask_ious(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the IoU of each predicted mask with a true one."""
    found, wanted = _resized(logits, masks) > 0, masks > 0.5
    return (found & wanted).sum((1, 2)) / (found | wanted).sum((1, 2)).clamp(min=1)


def _resized(logits: Tensor, masks: Tensor) -> Tensor:
    return functional.interpolate(logits[:, None], size=masks.shape[1:], mode="bilinear")[:, 0]
