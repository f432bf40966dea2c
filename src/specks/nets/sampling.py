"""Bilinear samples at the nine displaced taps of a 3x3 kernel, zero outside the map: what deformable layers share."""

import warnings
from typing import Any

import torch
from scipy.sparse import csc_array
from torch import Tensor, nn

TAPS = 9
CORNERS = 4
MARGIN = 2
"""Cells of zeros round the map: enough for all four corners of a tap that has left it."""


def sample_taps(x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """Return each tap's sample times its mask, (B, H, W, groups, 9, channels of a group).

    `offsets` is (B, groups * 9 * 2, H, W) in cells, y before x, and `mask` is (B, groups * 9, H, W), as in
    torchvision and ONNX. A group is a run of neighbouring channels that are sampled at the same points.
    """
    sample = by_sparse_product if x.device.type == "cpu" and not torch.jit.is_tracing() else by_grid
    # Half precision cannot tell the positions inside a cell apart, a hundred cells from the origin.
    return sample(x.float(), offsets.float(), mask.float())


def by_grid(x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """Sample with `grid_sample`, which suits a GPU and a traced graph."""
    batch, _, height, width = x.shape
    groups = mask.shape[1] // TAPS
    row, column = (part[:, :, 0].permute(2, 0, 1) + 0.5 for part in _tap_cells(x))
    dy, dx = offsets.reshape(-1, TAPS, 2, height, width).unbind(2)
    grid = torch.stack([(dx + column) / width, (dy + row) / height], -1) * 2 - 1
    planes = x.reshape(batch * groups, -1, height, width)
    taps = nn.functional.grid_sample(planes, grid.flatten(2, 3), align_corners=False)
    taps = taps * mask.reshape(batch * groups, 1, TAPS, -1)
    return taps.view(batch, groups, -1, TAPS, height, width).permute(0, 4, 5, 1, 3, 2)


def by_sparse_product(x: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
    """Sample on a CPU, as weighted sums of four rows of a table that holds a group's channels side by side."""
    batch, channels, height, width = x.shape
    groups = mask.shape[1] // TAPS
    shape = (batch, height, width, groups, TAPS)
    table = nn.functional.pad(x.permute(0, 2, 3, 1), (0, 0, *[MARGIN] * 4)).reshape(-1, channels // groups)
    down = (width + 2 * MARGIN) * groups

    dy, dx = (part.contiguous() for part in offsets.permute(0, 2, 3, 1).reshape(*shape, 2).unbind(-1))
    whole_y, whole_x = dy.detach().floor(), dx.detach().floor()
    row, column = _tap_cells(x)
    # Clamped as integers, so that not even a NaN can point outside the table.
    top = (whole_y.int() + row).clamp_(-MARGIN, height)
    left = (whole_x.int() + column).clamp_(-MARGIN, width)
    origins = torch.arange(len(table), dtype=torch.int32).view(batch, height + 2 * MARGIN, -1, groups, 1)
    first = top.mul_(down).add_(left, alpha=groups).add_(origins[:, MARGIN, None, MARGIN, None])
    rows = torch.stack([first, first + groups, first + down, first + (down + groups)], -1)

    mask = mask.permute(0, 2, 3, 1).reshape(shape)
    lower, rightward = mask * (dy - whole_y), dx - whole_x
    upper = mask - lower
    upper_right, lower_right = upper * rightward, lower * rightward
    weights = torch.stack([upper - upper_right, upper_right, lower - lower_right, lower_right], -1)
    return _SparseProduct.apply(weights.flatten(), rows.flatten(), table).view(*shape, -1)


def _tap_cells(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row (H, 1, 1, 9) and the column (1, W, 1, 9) of each cell's taps before they are displaced."""
    row, column, tap = (torch.arange(n, dtype=torch.int32, device=x.device) for n in (*x.shape[2:], TAPS))
    return row.view(-1, 1, 1, 1) + tap // 3 - 1, column.view(1, -1, 1, 1) + tap % 3 - 1


class _SparseProduct(torch.autograd.Function):
    """S @ table, where each row of S holds four `weights`, in the columns `rows`.

    This is `embedding_bag`, whose own backward pass sorts the indices and calls BLAS once for each of them.
    """

    @staticmethod
    def forward(context: Any, weights: Tensor, rows: Tensor, table: Tensor) -> Tensor:
        starts = torch.arange(0, len(rows) + 1, CORNERS, dtype=rows.dtype)
        context.save_for_backward(weights, rows, starts, table)
        return nn.functional.embedding_bag(
            rows, table.detach(), starts, mode="sum", per_sample_weights=weights.detach(), include_last_offset=True
        )

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, Tensor]:
        weights, rows, starts, table = (tensor.detach() for tensor in context.saved_tensors)
        upstream = upstream.contiguous()
        size = (len(upstream), len(table))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that sparse tensors are in beta
            matrix = torch.sparse_csr_tensor(starts, rows, weights, size, check_invariants=False)
            weight_gradients = torch.sparse.sampled_addmm(matrix, upstream, table.T, beta=0).values()
        # SciPy multiplies by the transpose as it lies; torch would sort it first.
        transpose = csc_array((weights.numpy(), rows.numpy(), starts.numpy()), shape=size[::-1])
        return weight_gradients, None, torch.from_numpy(transpose @ upstream.numpy())
