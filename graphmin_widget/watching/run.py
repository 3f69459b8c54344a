"""One pass of one run of a graph, and the cases that can make it happen again in a worker."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from graphmin_widget._torch.tensors import plain_parts, storage_id
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name
from graphmin_widget.case.recording import Recorder, is_plain_tensor
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime import global_state
from graphmin_widget.watching.aten_trace import AtenTrace
from graphmin_widget.watching.playback import PLAIN, Variant
from graphmin_widget.watching.replica import Backward, Gradients, Replica, Results
from graphmin_widget.watching.watched_graph import are_plain


@dataclass(frozen=True, eq=False)
class Run:
    replica: Replica
    moment: Moment
    backward: Backward | None = None
    eager_raised: bool = False

    @property
    def is_random(self) -> bool:
        tape = self.replica.tape
        return bool(tape.seeds) or any(take.nature == "random" for take in tape.takes)

    @property
    def seeds(self) -> Gradients:
        return self.backward.seeds if self.backward else {}

    def again(self, variant: Variant = PLAIN) -> Results:
        """All the results of the pass in eager mode."""
        if not self.backward:
            return self.replica.forward(variant)[2]
        results: Results = {}
        self.replica.backward(self.backward, results.__setitem__, variant)
        return results

    def cases(self, folder: Path | None) -> tuple[Case, ...]:
        """From the simplest to the most exact. This copies and hashes every input."""
        if not are_plain(self.replica.before):
            makers = [self._in_aten, self._as_written]
        elif self.replica.graph.needs_tape is False:
            makers = [self._as_written]
        else:
            makers = [self._as_written, self._in_aten]
        found: list[Case] = []
        for make in makers:
            with contextlib.suppress(Exception):  # the verdict says so if no case is left
                found += self._with_backward(*make(folder))
        return tuple(found)

    def _as_written(self, folder: Path | None) -> tuple[Case | None, Gradients]:
        replica = self.replica
        if replica.graph.communicates:
            return None, {}
        with torch.inference_mode(False), torch.enable_grad():
            inputs = replica.inputs(Variant(change=_not_for_inference))
            inputs = replica.with_history(inputs, range(len(inputs)))
        return replica.graph.case(inputs, replica.state, folder), self.seeds

    def _in_aten(self, folder: Path | None) -> tuple[Case | None, Gradients]:
        replica, names, trained = self.replica, dict[int, str](), set[int]()
        with replica.as_it_was():
            inputs = replica.inputs(everything=True)
            for name, value in zip(replica.graph.input_names, inputs, strict=True):
                for part in filter(is_plain_tensor, plain_parts(value)):
                    names[storage_id(part)] = name
                    trained |= {storage_id(part)} if value.requires_grad else set()
            trace = AtenTrace(folder, names, trained)
            playback = replica.playback(replica.tape, True, Variant(perform=trace.perform))
            assert playback
            outputs, passed = replica.run(inputs, playback), playback.passed
        parts = [plain_parts(value)[0] for value in outputs]
        settings = replace(replica.graph.settings, state=replica.state)
        seeds = {} if passed else self.seeds
        case = trace.case([*parts, *passed], settings)
        return case, {index: plain_parts(seed)[0] for index, seed in seeds.items()}

    def _with_backward(self, case: Case | None, seeds: Gradients) -> list[Case]:
        if not (case and self.moment.in_backward):
            return [case] if case else []
        settings = replace(case.settings, backward=True)
        if self.backward and self.backward.autocast != global_state.autocast_in(settings.state):
            settings = replace(settings, backward_state=self.backward.autocast)
        for index in self.replica.changed_since_forward() if self.eager_raised else ():
            name = self.replica.graph.input_names[index]
            if isinstance(value := case.inputs.get(name), TensorValue):
                case = case.with_inputs({name: replace(value, is_changed_later=True)})
        case = replace(case, settings=settings)
        is_plain = seeds and all(map(is_plain_tensor, seeds.values()))
        return [case, _with_output_gradients(case, seeds)] if is_plain else [case]


def _not_for_inference(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone() if tensor.is_inference() else tensor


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
