"""Saves each graph when it is compiled, and its small inputs before each run, in case it crashes.

Saving every input would cost too much, so a case from here has random values in its large ones.
"""

import contextlib
import ctypes
import json
import os
import pickle
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.specs import tensor_spec
from graphmin_widget.case.values import DynamicInt, TensorValue
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime import pickling
from graphmin_widget.system.blobs import Blob
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.findings import operators_in
from graphmin_widget.watching.replica import SMALL
from graphmin_widget.watching.watched_graph import WatchedGraph, are_plain

_FOLDER = "graphs"
_MOST_BYTES = 16 * SMALL  # for one graph


class CrashNotes:
    def __init__(self, process_folder: Path) -> None:
        self._folder = process_folder / _FOLDER

    def compiling(
        self,
        number: int,
        moment: Moment,
        graph: WatchedGraph,
        inputs: Sequence[Any],
        state: dict[str, Any],
    ) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / f"{number}.place").write_text(json.dumps([moment.function, moment.test]))
        if graph.communicates or not are_plain(inputs):
            return
        copies = copied(inputs, _small(dict(enumerate(inputs))))
        values = [
            _stand_in(value, copies.get(index)) if torch.is_tensor(value) else value
            for index, value in enumerate(inputs)
        ]
        case = graph.case(values, state, None)
        for name, value in zip(graph.input_names, inputs, strict=True):
            held = case.inputs.get(name)
            if isinstance(held, TensorValue) and held.spec.device == "meta":
                can_be_random = value.is_floating_point() and value.element_size() > 1
                content: Any = "randn" if can_be_random else "zeros"
                case.inputs[name] = replace(held.on(str(value.device)), content=content)
        with pickling.own_code_by_value():
            (self._folder / f"{number}.case").write_bytes(pickling.dumps((case, graph.input_names)))
            (self._folder / f"{number}.operators").write_bytes(pickling.dumps(operators_in([case])))

    def running(self, number: int, inputs: Sequence[Any], copies: dict[int, torch.Tensor]) -> None:
        """`copies` are of the small inputs, with storages of their own."""
        saved: dict[int, Any] = {i: v for i, v in enumerate(inputs) if type(v) is int}
        for index, value in enumerate(inputs):
            if type(value) is torch.Tensor and value.layout == torch.strided:
                saved[index] = tensor_spec(value), 0, None
        chosen = _small(copies)
        for index, content in zip(chosen, _bytes_of([copies[i] for i in chosen]), strict=True):
            saved[index] = tensor_spec(inputs[index]), copies[index].storage_offset(), content
        file = os.open(f"{self._folder}/{number}.inputs", os.O_WRONLY | os.O_CREAT, 0o666)
        os.write(file, pickle.dumps(saved))  # a pickle says where it ends
        os.close(file)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def place_of(self, number: int) -> tuple[str, str]:
        """The names of the graph's function, and of the test that it was compiled in."""
        file = self._folder / f"{number}.place"
        if not file.exists():
            return "a compiled function", ""
        return tuple(json.loads(file.read_bytes()))

    def operators_of(self, number: int) -> tuple[Any, ...]:
        with contextlib.suppress(Exception):
            return pickle.loads((self._folder / f"{number}.operators").read_bytes())
        return ()

    def case_of(self, number: int) -> Case:
        """The graph's last run. Only the command that started the process may call this."""
        case, names = pickle.loads((self._folder / f"{number}.case").read_bytes())
        file = self._folder / f"{number}.inputs"
        for index, value in pickle.loads(file.read_bytes()).items() if file.exists() else ():
            held = case.inputs.get(name := names[index])
            if isinstance(held, TensorValue):
                spec, offset, content = value
                kept = held.content if isinstance(held.content, str) else "zeros"
                if content is not None or spec != held.spec:
                    content = kept if content is None else Blob.holding(content)
                    case.inputs[name] = replace(held, spec=spec, offset=offset, content=content)
            elif type(value) is int and held is not None:
                case.inputs[name] = DynamicInt(value) if isinstance(held, DynamicInt) else value
        return case


def _small(tensors: dict[int, Any]) -> list[int]:
    found, room = [], _MOST_BYTES
    for index, tensor in tensors.items():
        is_small = is_plain_tensor(tensor) and tensor.nbytes <= SMALL
        if is_small and (room := room - tensor.nbytes) > 0:
            found.append(index)
    return found


def _stand_in(tensor: torch.Tensor, copy: torch.Tensor | None) -> torch.Tensor:
    if copy is None:
        copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(copy, tensor.requires_grad)
    return copy.requires_grad_() if tensor.requires_grad and not copy.is_inference() else copy


def _bytes_of(tensors: list[torch.Tensor]) -> list[bytes]:
    storages = [tensor.untyped_storage() for tensor in tensors]
    if all(tensor.is_cpu for tensor in tensors):
        return [ctypes.string_at(storage.data_ptr(), storage.nbytes()) for storage in storages]
    device = next(tensor.device for tensor in tensors if not tensor.is_cpu)  # one transfer for all
    flat = [
        t.new_empty(0, dtype=torch.uint8).set_(s).to(device)
        for t, s in zip(tensors, storages, strict=True)
    ]
    return [part.numpy().tobytes() for part in torch.cat(flat).cpu().split([len(f) for f in flat])]
