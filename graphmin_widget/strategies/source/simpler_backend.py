"""Compiles with a backend that does less, which also makes every later query quicker."""

from collections.abc import Iterator

from graphmin_widget.case import compile_calls
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft
from graphmin_widget.case.whole_script import has_backend
from graphmin_widget.strategies.source.proposing import proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for backend in ("eager", "aot_eager") if has_backend(case.graph) else ():
        draft = Draft(case.graph)
        compile_calls.set_backend(draft.tree, backend)
        draft.forget_work()
        yield from proposed(draft, f'Compile with backend="{backend}".')


STRATEGY = Strategy(
    "simpler_backend",
    "Simpler backend",
    __doc__ or "",
    propose,
    purpose="see whether Dynamo alone is at fault",
    pseudocode=("for eager, then aot_eager:\n    candidate = the program with that backend"),
)
