"""Which GPU each worker gets."""

from collections import Counter

from graphmin_widget.workers.gpu_info import Gpu

# Torch does not count its context and libraries, and a candidate can need more than the original.
_CONTEXT, _MARGIN = 1 << 30, 1.5


class Placement:
    """Workers go round the cards that are like the one asked for, while there is room."""

    def __init__(self, cards: list[Gpu], index: int, fixed: bool = False) -> None:
        """`cards` are all that are visible, by torch's index, before any worker has started.

        `fixed` means that the user chose the number of workers.
        """
        self._fixed = fixed
        self._cards, self._home = cards, cards[index]
        others = [card for card in cards if card.name == self._home.name and card != self._home]
        self._alike = [self._home, *sorted(others, key=lambda card: -card.free)]
        self.peak = 0  # the most bytes that a job has held

    def workers(self, most: int) -> int:
        """As many as fit: one, until a job has shown what it needs."""
        if self._fixed:
            return most
        return max(1, min(most, sum(map(self._room, self._alike)))) if self.peak else 1

    def next_card(self, taken: list[Gpu]) -> Gpu:
        """The card with the fewest workers. If all are full, one that has room for a job."""
        if not taken:
            return self._home
        count = Counter(taken)
        usable = [card for card in self._alike if self._room(card)] or [self._home]
        return min(usable, key=lambda card: (count[card] >= self._room(card), count[card]))

    def variables(self, card: Gpu) -> dict[str, str]:
        """Gives `card` the index that the case names. The other cards stay visible."""
        if card == self._home:
            return {}
        swap = {card: self._home, self._home: card}
        return {"CUDA_VISIBLE_DEVICES": ",".join(swap.get(c, c).uuid for c in self._cards)}

    def _room(self, card: Gpu) -> int:
        workers = int(card.free // (_CONTEXT + _MARGIN * self.peak))
        return min(workers, 1) if card.exclusive else workers
