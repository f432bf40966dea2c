"""EdgeSAM's design: a small encoder in front of SAM's own prompt encoder and mask decoder."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.sam.configuration_sam import SamConfig, SamMaskDecoderConfig
from transformers.models.sam.modeling_sam import SamLayerNorm, SamMaskDecoder, SamPromptEncoder

from specks.nets.trunk import Trunk

WIDTH = 256
"""The channels of SAM's image embedding."""


class LoRA(nn.Module):
    """y = W x + B A x, where W is frozen and B starts at zero (Hu et al. 2021)."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = frozen.weight, frozen.bias
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias) + self.up(self.down(x))


class Neck(nn.Module):
    """The trunk's maps, projected to 256 channels and summed at the finest stride, then SAM's two convolutions."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(count, WIDTH, 1, bias=False) for count in channels)
        self.blend = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 1, bias=False),
            SamLayerNorm(WIDTH, data_format="channels_first"),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False),
            SamLayerNorm(WIDTH, data_format="channels_first"),
        )
        # SAM's decoder was trained on embeddings with a deviation of about this.
        nn.init.constant_(self.blend[-1].get_parameter("weight"), 0.2)

    def forward(self, maps: list[Tensor]) -> Tensor:
        projected = [projection(x) for projection, x in zip(self.projections, maps, strict=True)]
        total = projected.pop()
        for finer in reversed(projected):
            total = finer + functional.interpolate(total, scale_factor=2.0, mode="bilinear")
        return self.blend(total)


class Segmenter(nn.Module):
    cells: Tensor

    def __init__(self, trunk: str, strides: Sequence[int], size: int, rank: int, tune_upscaling: bool) -> None:
        super().__init__()
        self.size, side = size, size // strides[0]
        self.trunk = Trunk(trunk, strides)
        self.neck = Neck(self.trunk.channels)
        config = SamMaskDecoderConfig.from_dict({"attn_implementation": "eager"})
        self.prompt_encoder = SamPromptEncoder(SamConfig()).requires_grad_(False)
        nn.init.normal_(self.prompt_encoder.shared_embedding.positional_embedding)
        self.mask_decoder = decoder = SamMaskDecoder(config).requires_grad_(False)
        # One point asks for one head, so the parts for mask prompts and for rival masks would be dead weight.
        del self.prompt_encoder.mask_embed, decoder.iou_prediction_head, decoder.output_hypernetworks_mlps[1:]
        for layer in decoder.transformer.layers:
            attention = layer.get_submodule("self_attn")
            for name in ("q_proj", "k_proj", "v_proj"):
                setattr(attention, name, LoRA(getattr(attention, name), rank))
        for part in (decoder.upscale_conv1, decoder.upscale_layer_norm, decoder.upscale_conv2):
            part.requires_grad_(tune_upscaling)
        steps = (torch.arange(side) + 0.5) / side
        self.register_buffer("cells", torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1), persistent=False)

    def encode(self, images: Tensor) -> Tensor:
        """Embed standardised RGB of any side as (B, 256, size / stride, size / stride)."""
        images = functional.interpolate(images, size=(self.size, self.size), mode="bilinear")
        return self.neck(self.trunk.body(images))

    def decode(self, embedding: Tensor, points: Tensor) -> Tensor:
        """Return mask logits for each point, at four times the embedding's side. Points are (B, 2), from -1 to 1."""
        prompts, decoder = self.prompt_encoder, self.mask_decoder
        with torch.autocast(points.device.type, enabled=False):  # positions are phases, which half precision blurs
            places = (points[:, None, None] + 1) / 2 * prompts.input_image_size - 0.5
            prompt, _ = prompts(places, torch.ones_like(places[..., 0]), None, None)
            positions = prompts.shared_embedding(self.cells).permute(2, 0, 1)[None]
        asked = torch.cat([decoder.iou_token.weight, decoder.mask_tokens.weight]).expand(points.shape[0], 1, -1, -1)
        tokens, cells = decoder.transformer(
            point_embeddings=torch.cat([asked, prompt], 2),
            image_embeddings=embedding + prompts.no_mask_embed.weight.view(1, -1, 1, 1),
            image_positional_embeddings=positions,
            attention_similarity=None,
        )[:2]
        cells = cells.reshape(-1, *self.cells.shape[:2], WIDTH).permute(0, 3, 1, 2)
        cells = functional.gelu(decoder.upscale_layer_norm(decoder.upscale_conv1(cells)))
        cells = functional.gelu(decoder.upscale_conv2(cells))
        kernel = decoder.output_hypernetworks_mlps[0](tokens[:, 0, 1])
        return (cells.float() * kernel[..., None, None]).sum(1, keepdim=True)

    def load_sam(self, weight: Callable[[str], Tensor]) -> None:
        """Take the prompt encoder and the decoder from SAM, whose weights `weight` gives by their names in its file."""
        borrowed = [key for key in self.state_dict() if key.startswith(("prompt_encoder.", "mask_decoder."))]
        self.load_state_dict(
            {
                key: weight(key.replace("prompt_encoder.shared_embedding", "shared_image_embedding"))
                for key in borrowed
                if ".up." not in key and ".down." not in key
            },
            strict=False,
        )
