"""SAM itself: the file of its weights, and outlines that it draws for heads that have none."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import torch
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch.nn import functional
from transformers.models.sam.configuration_sam import SamConfig
from transformers.models.sam.modeling_sam import SamModel

from specks.core.progress import Progress
from specks.inference.sperm.outline import outline_near
from specks.inference.sperm.spots import Spot, Window
from specks.nets.trunk import fetch_weights
from specks.training.sperm.examples import SpermExample

REPOSITORY = "facebook/sam-vit-base"
SHEET, ACROSS = 1024, 8
"""SAM costs the same for any image, so 64 heads share one."""
TILE = SHEET // ACROSS
TILE_SHARE = 0.85
"""Of a spot's first window."""


def fetch_sam(offline: bool, progress: Progress) -> Path:
    remedy = "Copy it into the Hugging Face cache, or do without it: --from sperm-heads --set drawn=0."
    return fetch_weights(REPOSITORY, f"SAM ({REPOSITORY})", f"SAM ({REPOSITORY}, 375 MB)", remedy, offline, progress)


def load_sam(file: Path, device: torch.device) -> SamModel:
    with torch.device("meta"):
        sam = SamModel(SamConfig())
    weights = load_file(file)
    # The two are one matrix, which the file need not hold twice.
    weights["prompt_encoder.shared_embedding.positional_embedding"] = weights[
        "shared_image_embedding.positional_embedding"
    ]
    sam.load_state_dict(weights, assign=True)
    return torch.nn.Module.to(sam, device).eval()


def with_drawn_outlines(
    examples: Sequence[SpermExample], teacher: Callable[[], SamModel], progress: Progress
) -> list[SpermExample]:
    """Those that SAM could outline. Its answers are cached, and it is loaded only if one is missing."""
    cache = cached_assets_path("specks", "sam-outlines", "1")
    tiles = [tile(example.spot) for example in examples]
    files = [cache / f"{blake2b(pixels.tobytes(), digest_size=12).hexdigest()}.npy" for pixels in tiles]
    if missing := [index for index, file in enumerate(files) if not file.is_file()]:
        sam = teacher()
        for start in range(0, len(missing), ACROSS**2):
            progress.update("Outlining with SAM", start / len(missing))
            chosen = missing[start : start + ACROSS**2]
            for index, answer in zip(chosen, ask(sam, [tiles[index] for index in chosen]), strict=True):
                partial = files[index].with_suffix(f".{os.getpid()}.npy")
                np.save(partial, head_among(*answer))
                partial.replace(files[index])
    drawn = zip(examples, map(np.load, files), strict=True)
    return [replace(example, outline=from_tile(example.spot, ring)) for example, ring in drawn if len(ring)]


def tile(spot: Spot) -> np.ndarray:
    return _window(spot).cut(spot.pixels, TILE)


def from_tile(spot: Spot, ring: np.ndarray) -> np.ndarray:
    return _window(spot).outward(2 * ring / TILE - 1)


def _window(spot: Spot) -> Window:
    return Window(spot.window.centre, TILE_SHARE * spot.window.side)


@torch.no_grad()
def ask(sam: SamModel, tiles: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For a point at each tile's centre, SAM's three masks (3, TILE, TILE) and its own scores of them."""
    corners = [(TILE * (index % ACROSS), TILE * (index // ACROSS)) for index in range(len(tiles))]
    sheet = np.zeros((SHEET, SHEET, 3), np.float32)
    for (x, y), pixels in zip(corners, tiles, strict=True):
        sheet[y : y + TILE, x : x + TILE] = (pixels / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    embedding = sam.get_image_embeddings(torch.from_numpy(sheet).permute(2, 0, 1)[None].to(sam.device))
    answers = []
    for x, y in corners:
        point = torch.tensor([[[[x + TILE / 2, y + TILE / 2]]]], device=sam.device)
        output = sam(image_embeddings=embedding, input_points=point, multimask_output=True)
        logits = functional.interpolate(output.pred_masks[0], size=(SHEET, SHEET), mode="bilinear")[0]
        answers.append(
            ((logits[:, y : y + TILE, x : x + TILE] > 0).cpu().numpy(), output.iou_scores[0, 0].cpu().numpy())
        )
    return answers


def head_among(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The outline of the best mask that looks like a head once an opening has taken its tail off. It may be empty."""
    for mask in masks[np.argsort(-scores)].astype(np.uint8):
        radius = round(0.55 * float(cv2.distanceTransform(mask, cv2.DIST_L2, 3).max().clip(0, TILE / 2)))
        brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
        ring = outline_near(cv2.morphologyEx(mask, cv2.MORPH_OPEN, brush) > 0, np.full(2, TILE / 2))
        if ring is None or ring.min() < 2 or ring.max() > TILE - 2:
            continue
        points = ring.astype(np.float32)
        area = cv2.contourArea(points)
        if 0.02 < area / TILE**2 < 0.45 and area > 0.9 * cv2.contourArea(cv2.convexHull(points)):
            return ring
    return np.zeros((0, 2))
