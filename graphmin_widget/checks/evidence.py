"""Small summaries of tensors, for people to look at."""

import math

import torch
import torch.nn.functional as F

from graphmin_widget.case.graph import Statistics

_ROWS, _COLUMNS = 24, 48
_MOST_ELEMENTS = 1 << 22


def statistics(value: object) -> Statistics | None:
    if (
        not isinstance(value, torch.Tensor)
        or value.is_meta
        or value.is_nested
        or value.is_quantized
    ):
        return None
    if value.layout != torch.strided or not 0 < value.numel() <= _MOST_ELEMENTS:
        return None
    numbers = (value.abs() if value.is_complex() else value).detach().cpu().double()
    low, high = map(float, numbers.aminmax())
    nans = infinities = 0
    if not math.isfinite(low + high):
        nans, infinities = int(numbers.isnan().sum()), int(numbers.isinf().sum())
        numbers = numbers[numbers.isfinite()]
        if not numbers.numel():
            return Statistics(None, None, None, None, nans, infinities)
        low, high = map(float, numbers.aminmax())
    std, mean = map(float, torch.std_mean(numbers, correction=0))
    return Statistics(low, high, mean, std, nans, infinities)


def first_indices(mask: torch.Tensor, count: int) -> list[list[int]]:
    return mask.nonzero()[:count].tolist()


def picture(marks: torch.Tensor) -> tuple[tuple[float, ...], ...]:
    """A grid with the last dimension across.

    A cell has the share of true elements in a mask, or the largest of numbers from 0 to 1.
    """
    rows = marks.cpu().reshape(1, -1, marks.shape[-1] if marks.dim() else 1).float()
    size = min(rows.shape[1], _ROWS), min(rows.shape[2], _COLUMNS)
    pool = F.adaptive_avg_pool2d if marks.dtype == torch.bool else F.adaptive_max_pool2d
    cells = pool(rows, size)[0]
    return tuple(map(tuple, (cells.double() * 100).ceil().div(100).tolist()))
