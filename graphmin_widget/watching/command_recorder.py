"""The recorder of one process under `graphmin run`. `startup/sitecustomize.py` starts it."""

import atexit
import contextlib
import faulthandler
import json
import multiprocessing.util
import os
import re
import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case.settings import Launch
from graphmin_widget.history.watched import Moment
from graphmin_widget.record.events import Started, Stopping
from graphmin_widget.record.process import ProcessWriter
from graphmin_widget.runtime.user_source import is_library_file
from graphmin_widget.storage.decoding import Decoder
from graphmin_widget.storage.encoding import Encoder
from graphmin_widget.system import signing
from graphmin_widget.system.heartbeat import Activity
from graphmin_widget.watching.crash_notes import CrashNotes
from graphmin_widget.watching.options import WatchOptions
from graphmin_widget.watching.watcher import Watcher

DEVICE_FAULT_FILE, GO_AHEAD_FILE, STOP_FILE = "device_fault", "go_ahead", "stop"
STACK_FILE, _OPTIONS_FILE = "stack.txt", "options.json"
_SECONDS_TO_WAIT = 5
# These change what torch compiles. Those that say where to write, or whom to talk to, do not.
_OF_TORCH = re.compile(
    r"(?!.*(_DIR|_PATH|LOGS|_FILE|TOKEN|KEY|SECRET|ELASTIC|_TRACE))"
    r"(TORCHINDUCTOR_|TORCHDYNAMO_|TORCH_COMPILE|PYTORCH_|ATEN_|TRITON_|CUDA_VISIBLE|CUBLAS_)\w*"
)


def environment_for(record: Path, options: WatchOptions) -> Mapping[str, str]:
    """The environment in which every Python process records into `record`."""
    saved = {name: Encoder()(value) for name, value in vars(options).items()}
    saved["check"] = Encoder()(replace(options.check, predicate=None))
    (record / _OPTIONS_FILE).write_text(json.dumps(saved))
    paths = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "GRAPHMIN_RECORD": str(record),
        "GRAPHMIN_PYTHON": f"{torch.__version__} {sys.prefix}",
        "GRAPHMIN_KEY_FILE": str(signing.key_file()),
    }


def start(record: str) -> None:
    if "compile_worker" in " ".join(sys.orig_argv):  # Inductor's own
        return
    saved, decode = json.loads(Path(record, _OPTIONS_FILE).read_bytes()), Decoder(Path(), None)
    recorder = _Recorder(WatchOptions(**{k: decode(v) for k, v in saved.items()}), Path(record))
    recorder.open()
    atexit.register(recorder.finish)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: recorder.use(ProcessWriter(Path(record))))


class _Recorder(Watcher):
    def __init__(self, options: WatchOptions, record: Path) -> None:
        self._folder, self._has_faulthandler = record, False
        super().__init__(options, ProcessWriter(record))

    def use(self, record: ProcessWriter) -> None:
        super().use(record)
        self.crash_notes, self._last_look = CrashNotes(record.folder), 0.0

    def before_call(self) -> None:
        if not self.record.is_saved:  # a process that compiles nothing leaves nothing
            self._begin()
        if time.monotonic() - self._last_look > 0.2:
            self._last_look = time.monotonic()
            self.is_stopped |= (self._folder / STOP_FILE).exists()

    def _begin(self) -> None:
        main: Any = sys.modules["__main__"]
        file, rank = getattr(main, "__file__", None), os.environ.get("RANK")
        is_child = multiprocessing.parent_process() is not None
        is_alone = not is_child and os.environ.get("WORLD_SIZE", "1") == "1"
        script = None
        if file and is_alone and not is_library_file(file) and not file.startswith(sys.prefix):
            script = Launch(str(Path(file).absolute()), self._first_folder, self._first_path)
        paths = (str(Path(entry).absolute()) for entry in sys.path if isinstance(entry, str))
        self.record.append(
            Started(
                os.getpid(),
                f"rank {rank}" if rank and not is_alone else "",
                script,
                self._arguments,
                getattr(main, "__package__", None) or "",
                tuple(path for path in paths if not is_library_file(path)),
                {name: value for name, value in os.environ.items() if _OF_TORCH.fullmatch(name)},
            )
        )
        self.record.save()
        if self._has_faulthandler or not faulthandler.is_enabled():
            with contextlib.suppress(OSError):
                stack = os.open(self.record.folder / STACK_FILE, os.O_WRONLY | os.O_CREAT, 0o666)
                faulthandler.enable(stack)
                self._has_faulthandler = True
        if is_child:  # multiprocessing's children skip `atexit`
            multiprocessing.util.Finalize(None, self.finish, exitpriority=0)

    def open(self) -> None:
        """The program may change these before it compiles anything."""
        self._first_folder, self._arguments = str(Path.cwd()), tuple(sys.argv[1:])
        self._first_path = str(Path(sys.path[0]).absolute())
        with contextlib.suppress(OSError, ValueError):
            if not faulthandler.is_enabled():
                faulthandler.enable(2)
                self._has_faulthandler = True
        super().open()

    def finish(self) -> None:
        if not self.is_watching:
            return
        self.close(error := getattr(sys, "last_value", None))
        if self.record.coverage.unsupported or isinstance(error, Exception):
            self.record.save()
        if self.crash_notes and not (self.record.folder / DEVICE_FAULT_FILE).exists():
            self.crash_notes.discard()

    def stop(self) -> None:
        """A launcher would print a traceback or go on to its next step, so it is ended first."""
        if not self.record.last(Stopping):
            self.is_stopped = True
            self.record.append(Stopping())
            deadline = time.monotonic() + _SECONDS_TO_WAIT
            while not (self._folder / GO_AHEAD_FILE).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
        if "PYTEST_CURRENT_TEST" in os.environ and (pytest := sys.modules.get("pytest")):
            pytest.exit("graphmin stopped the tests", 1)  # it would go on to the next test
        super().stop()

    def pulse(self, activity: Activity, moment: Moment, graph: int = 0) -> None:
        super().pulse(activity, moment, graph)
        if graph:
            self._last_graph = self.record.beat

    def on_device_fault(self, error: Exception) -> None:
        note = self.record.folder / DEVICE_FAULT_FILE
        if not note.exists() and (beat := getattr(self, "_last_graph", None)):
            note.write_text(json.dumps([beat, "".join(traceback.format_exception_only(error))]))
