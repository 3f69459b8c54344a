"""Example models with planted bugs. Try `gw.debug(gw.examples.bad_operator)`.

Loop over this module to get them all, or look one up with `gw.examples["bad_operator"]`.
"""

import sys
import types
from collections.abc import Iterator

from graphmin_widget.examples import backends, models
from graphmin_widget.examples.example import Example

bad_operator = Example(
    "bad_operator",
    """The compiler has no kernel for one operator.

    A feed-forward network spells out GELU with `erf`. It shrinks to that one call.
    """,
    models.FeedForward,
    backends.lacks_erf,
)
two_operators = Example(
    "two_operators",
    """Two operators compile apart, and fail together.

    An encoder takes its positions from `cumsum`, and ends in `softmax`. Both want the compiler's
    one scratch buffer. It shrinks to those two calls, which are far apart.
    """,
    models.Tagger,
    backends.has_one_scratch_buffer,
)
nan = Example(
    "nan",
    """Finite inputs give NaN, with no compiler to blame.

    One sequence in the batch is all padding, so attention masks a whole row with -inf. It shrinks
    to `masked_fill` and `softmax`.
    """,
    models.MaskedAttention,
    None,
    check="nan",
)
wrong_result = Example(
    "wrong_result",
    """The compiled model runs, and its numbers are wrong.

    A residual network scales a branch with `torch.add(..., alpha=0.5)`, and the compiler forgets
    `alpha`. It shrinks to that one call.
    """,
    models.ResidualNet,
    backends.forgets_alpha,
)
changing_error = Example(
    "changing_error",
    """One error turns into another as the graph shrinks.

    The compiler cannot fuse `tanh` into `linear`, so it shrinks to those two calls. Without the
    `linear`, a second bug shows. The search keeps that under `other_failures`, for you to chase.
    """,
    models.Recurrent,
    backends.fuses_tanh,
)
graph_break = Example(
    "graph_break",
    """A branch on a tensor's value breaks the graph.

    No graph is at fault here, so the Python itself is shrunk. It ends at the router's `if`.
    """,
    models.Routed,
    "eager",
    "graph_break",
)

_EXAMPLES = {
    e.name: e for e in (bad_operator, two_operators, nan, wrong_result, changing_error, graph_break)
}
__all__ = list(_EXAMPLES)
# A saved run holds only the name of its backend.
BACKENDS = {e.backend.__name__: e.backend for e in _EXAMPLES.values() if callable(e.backend)}


class _Collection(types.ModuleType):
    """Supports `for e in gw.examples` and `gw.examples[name]`, which a plain module cannot."""

    def __iter__(self) -> Iterator[Example]:
        return iter(_EXAMPLES.values())

    def __len__(self) -> int:
        return len(_EXAMPLES)

    def __contains__(self, item: object) -> bool:
        return item in __all__ or item in _EXAMPLES.values()

    def __getitem__(self, name: str) -> Example:
        if name not in _EXAMPLES:
            raise KeyError(_no_such(name))
        return _EXAMPLES[name]

    def __getattr__(self, name: str) -> Example:
        raise AttributeError(_no_such(name))

    def __dir__(self) -> list[str]:
        return __all__

    def __repr__(self) -> str:
        width = max(map(len, __all__))
        rows = (f"  {example.name:{width}}  {example.summary}" for example in self)
        return "\n".join(["Open one with gw.debug(gw.examples.bad_operator):", *rows])


def _no_such(name: object) -> str:
    return f"There is no example {name!r}. Use one of: {', '.join(__all__)}."


sys.modules[__name__].__class__ = _Collection
