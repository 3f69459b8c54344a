"""Chooses a GPU for each worker."""

from collections import Counter

from graphmin_widget.workers.gpu_info import Gpu

# Torch does not count its context and libraries, and a candidate can need more than the original.
_CONTEXT, _MARGIN = 1 << 30, 1.5


class Placement:
    """Spreads workers over the GPUs of the requested model, while they have free memory."""

    def __init__(self, gpus: list[Gpu], index: int, fixed: bool = False, turn: int = 0) -> None:
        """`gpus` are all that are visible, by torch's index, before any worker has started.

        `fixed` means that the user chose the number of workers. Pools that share a machine each
        have another `turn`, and start on another GPU.
        """
        self._fixed = fixed
        self._gpus, self._requested = gpus, gpus[index]
        others = [
            gpu for gpu in gpus if gpu.name == self._requested.name and gpu != self._requested
        ]
        self._first = [self._requested, *others][turn % (len(others) + 1)]
        self._same_model = [self._requested, *sorted(others, key=lambda gpu: -gpu.free)]
        self.peak = 0  # the most bytes that a job has held

    def workers(self, most: int) -> int:
        """Returns how many workers fit. That is one until a job has shown its memory use."""
        if self._fixed:
            return most
        return max(1, min(most, sum(map(self._capacity, self._same_model)))) if self.peak else 1

    def next_gpu(self, taken: list[Gpu]) -> Gpu:
        """Returns the GPU with the fewest workers, preferring those with room for another."""
        if not taken:
            return self._first
        count = Counter(taken)
        usable = [gpu for gpu in self._same_model if self._capacity(gpu)] or [self._requested]
        return min(usable, key=lambda gpu: (count[gpu] >= self._capacity(gpu), count[gpu]))

    def variables(self, gpu: Gpu) -> dict[str, str]:
        """Returns environment variables that swap `gpu` to the index which the case uses."""
        if gpu == self._requested:
            return {}
        swap = {gpu: self._requested, self._requested: gpu}
        return {"CUDA_VISIBLE_DEVICES": ",".join(swap.get(c, c).uuid for c in self._gpus)}

    def _capacity(self, gpu: Gpu) -> int:
        workers = int(gpu.free // (_CONTEXT + _MARGIN * self.peak))
        return min(workers, 1) if gpu.exclusive else workers
