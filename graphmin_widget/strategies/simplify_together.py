"""Shrinks the inputs, replaces their values and resets harmless settings, all in one edit."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from graphmin_widget.case import neutral_inputs
from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.strategies import shrink_shapes, simplify_values
from graphmin_widget.strategies.inputs import tensor_inputs, with_values
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for steps in (_STEPS, _STEPS[1:]):  # shapes are the likeliest to matter
        simpler, done = case, list[str]()
        for step, words in steps:
            if (changed := step(simpler)).size < simpler.size:
                simpler, done = changed, [*done, words]
        if len(done) > 1:
            sentence = f"{', '.join(done[:-1])} and {done[-1]}.".capitalize()
            yield Proposal(Edit.changing(case, simpler), sentence)


def _tiny(case: Case) -> Case:
    sizes = {
        size for value in tensor_inputs(case).values() for size in value.spec.shape if size > 2
    }
    return shrink_shapes.resized(case, dict.fromkeys(sizes, 2)).apply(case)


def _plain(case: Case) -> Case:
    inputs = {} if case.settings.backward else tensor_inputs(case)
    return with_values(case, {n: simplify_values.plain(n, v) for n, v in inputs.items()}).apply(
        case
    )


def _neutral(case: Case) -> Case:
    return neutral_inputs.with_stand_ins(case, set(neutral_inputs.to_try(case)))


def _usual(case: Case) -> Case:
    return replace(
        case, settings=case.settings.without([("state", "threads"), ("state", "no_grad")])
    )


_STEPS: tuple[tuple[Callable[[Case], Case], str], ...] = (
    (_tiny, "shrink every dimension to 2"),
    (_plain, "make the inputs plain"),
    (_neutral, "use stand-in values"),
    (_usual, "reset the threads and the grad mode"),
)

STRATEGY = Strategy(
    "simplify_together",
    "Simplify together",
    __doc__ or "",
    propose,
    purpose="save queries, since the bug seldom needs any of these",
    pseudocode=(
        "with tiny shapes, then with the present ones:\n"
        "    candidate = the case with plain inputs and settings"
    ),
)
