"""A run of a graph that went wrong in the user's program, with the values that it had then."""

from dataclasses import dataclass, replace
from functools import cached_property

from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.structure import leaves
from graphmin_widget.checks import exceptions
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.watched import Moment
from graphmin_widget.watching.replica import Gradients, Replica


@dataclass(frozen=True)
class Sighting:
    moment: Moment
    what: str  # completes a sentence about the moment: "gave wrong values"
    check: Check  # finds it again in a worker
    cases: tuple[Case, ...]  # the simplest first
    failure: Failure | None = None
    is_users: bool = False  # eager mode does the same
    is_doubtful: bool = False  # it may be intended, so it counts only if NaN was asked for

    @staticmethod
    def of_error(error: Exception, moment: Moment, cases: tuple[Case, ...]) -> "Sighting":
        failure = exceptions.describe(error, "run")
        return Sighting(moment, f"raised {failure.title}", Check(("exception",)), cases, failure)

    def __str__(self) -> str:
        place = str(self.moment)
        return f"{place[0].upper()}{place[1:]} {self.what}"


@dataclass(frozen=True, eq=False)
class Run:
    """The forward or the backward pass of one run of a graph."""

    replica: Replica
    moment: Moment
    seeds: Gradients | None = None  # the outputs' real gradients, in a backward pass

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """The last of them is exactly what ran. This copies and hashes every input."""
        case = self.replica.case()
        if not self.moment.in_backward:
            return (case,)
        case = replace(case, settings=replace(case.settings, backward=True))
        return (case, _with_output_gradients(case, self.seeds)) if self.seeds else (case,)


def _with_output_gradients(case: Case, seeds: Gradients) -> Case:
    """Returns `(output * gradient).sum()` for each output, so that backward starts as it did.

    The gradients become ordinary inputs, which are shrunk and printed like any other.
    """
    outputs, recorder = leaves(case.graph.returns), Recorder(None)
    taken = set(case.graph.position)
    inputs, calls, sums = dict(case.inputs), [], []
    for index, seed in sorted(seeds.items()):
        output = outputs[index]
        name, product, total = (
            fresh_name(f"{output.name}_{part}", taken) for part in ("grad", "weighted", "total")
        )
        inputs[name] = recorder.record(seed.conj().resolve_conj().contiguous().clone(), name)
        calls += [
            Node(product, "call_function", Function("operator.mul"), (output, Ref(name))),
            Node(total, "call_method", "sum", (Ref(product),)),
        ]
        sums.append(Ref(total))
    old = case.graph.nodes
    added = [Node(name, "placeholder") for name in inputs if name not in case.inputs]
    first = [node for node in old if node.op == "placeholder"]
    rest = [node for node in old if node.op != "placeholder"]
    return Case(Graph((*first, *added, *rest, *calls), tuple(sums)), inputs, case.settings)
