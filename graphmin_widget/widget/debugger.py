"""The Python side of the widget. The browser side is js/src/jupyter/kernel-session.ts."""

import base64
import io
import threading
import uuid
import weakref
import zipfile
from collections.abc import Callable
from typing import Any

import anywidget
import comm
import traitlets
from IPython import get_ipython
from IPython.display import display

from graphmin_widget.errors import GraphminError
from graphmin_widget.minimizer import Minimizer, of_finding, session_of
from graphmin_widget.view import STATIC
from graphmin_widget.view.details import detail
from graphmin_widget.view.messages import Answer, to_json
from graphmin_widget.view.page import page
from graphmin_widget.view.page_commands import Shrink, read_message
from graphmin_widget.view.snapshot import BUSY_PHASES, snapshot, visible_details
from graphmin_widget.widget.driver import Driver
from graphmin_widget.widget.summary import Summary
from graphmin_widget.widget.throttle import Throttle

_SECONDS_BETWEEN_SNAPSHOTS = 0.08
_LARGEST_DOWNLOAD = 64 << 20  # bytes; it travels as one message
_by_cell: "dict[str, tuple[str, list[weakref.ref[Debugger]]]]" = {}


class Debugger(anywidget.AnyWidget):
    """The notebook widget that shows a search and lets you control it.

    widget = gw.debug(model, x)
    widget.minimizer.step()  # the widget also shows what you do from Python
    widget.selected_attempt = 1
    """

    _esm = (STATIC / "widget.js").read_text(encoding="utf-8")
    _css = (STATIC / "widget.css").read_text(encoding="utf-8")

    selected_nodes = traitlets.List(traitlets.Unicode()).tag(sync=True)
    # An `Attempt.number`. None follows the search.
    selected_attempt = traitlets.Int(None, allow_none=True).tag(sync=True)
    # A `Checkpoint.number`. None follows the search.
    selected_checkpoint = traitlets.Int(None, allow_none=True).tag(sync=True)
    # A `Checkpoint.number`, "previous" or None.
    compare_to = traitlets.Any(None).tag(sync=True)
    show_checkpoints = traitlets.Bool().tag(sync=True)
    show_devices = traitlets.Bool().tag(sync=True)
    # None means the search's device.
    rerun_device = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    diff_against = traitlets.Enum(("original", "previous"), "original").tag(sync=True)
    follow = traitlets.Bool(True).tag(sync=True)
    open_folds = traitlets.List(traitlets.Unicode()).tag(sync=True)
    teaching = traitlets.Bool().tag(sync=True)
    # While teaching, whether Step asks for a guess before it tries a candidate.
    quiz = traitlets.Bool().tag(sync=True)
    _guesses = traitlets.List(traitlets.Dict()).tag(sync=True)
    # Whether to show the watched program and its findings, and not the search.
    show_program = traitlets.Bool().tag(sync=True)
    _fits = traitlets.Int().tag(sync=True)

    # A trait, because traits survive a page reload and messages do not.
    snapshot = traitlets.Dict().tag(sync=True)
    # The page opens a second comm to this target, so that commands do not wait for a busy cell.
    _comm_target = traitlets.Unicode().tag(sync=True)
    # Lets js/src/jupyter/late-start.ts look up this model.
    _widget_id = traitlets.Unicode().tag(sync=True)
    _summary_class = traitlets.Unicode().tag(sync=True)
    # After a reload, Jupyter no longer updates the summary's output, so the page does.
    _summary_output = traitlets.Dict().tag(sync=True)

    def __init__(self, minimizer: Minimizer, teaching: bool = False) -> None:
        self.minimizer = minimizer
        self._already_sent: set[str] = set()
        self._summary = Summary()
        self._throttle = Throttle(self._publish, _SECONDS_BETWEEN_SNAPSHOTS)
        self._driver = Driver(minimizer, on_change=self._throttle.request)
        self._drivers = [(minimizer, self._driver)]  # one for each search that has been shown
        self._lock, self._is_on_display = threading.RLock(), False
        point, widget_id = minimizer.progress.checkpoint, uuid.uuid4().hex
        super().__init__(
            model_id=widget_id,
            teaching=teaching,
            show_checkpoints=bool(minimizer.progress.opened and point),
            # A log has no graphs, so show how its exception changes.
            compare_to="previous" if point and not point.has_graph else None,
            snapshot=snapshot(minimizer, self._driver.state, revision=0),
            _comm_target=f"graphmin.{widget_id}",
            _widget_id=widget_id,
            _summary_class=self._summary.name,
        )
        self.on_msg(lambda _widget, message, _buffers: self._receive(message))
        comm.get_comm_manager().register_target(self._comm_target, self._listen_to)
        self._throttle.start()
        self._driver.start()
        _retire_earlier_run_of_this_cell(self)

    @property
    def strategy(self) -> str | None:
        """The strategy that Step, Preview and Run use. None lets the search choose."""
        return self._driver.state.strategy

    @strategy.setter
    def strategy(self, name: str | None) -> None:
        self._driver.choose(name, self.granularity)

    @property
    def granularity(self) -> int | None:
        """How many nodes to try removing at once. None lets the search choose."""
        return self._driver.state.granularity

    @granularity.setter
    def granularity(self, nodes: int | None) -> None:
        self._driver.choose(self.strategy, nodes)

    def fit(self) -> None:
        """Show the whole graph."""
        self._fits += 1

    def __repr__(self) -> str:
        return "Debugger()"

    def close(self) -> None:
        """Stop the search and its workers, and remove the widget from the page."""
        self._throttle.stop()
        for _, driver in self._drivers:
            driver.close()
        comm.get_comm_manager().targets.pop(self._comm_target, None)
        super().close()

    @traitlets.validate("selected_attempt")
    def _is_in_the_history(self, proposal: Any) -> int | None:
        number: int | None = proposal["value"]
        if number is not None and not 1 <= number <= (last := len(self.minimizer.history)):
            raise ValueError(
                f"There is no attempt {number}. The history has {last}, numbered from 1."
            )
        return number

    @traitlets.validate("selected_checkpoint", "compare_to")
    def _is_a_checkpoint(self, proposal: Any) -> Any:
        value, numbers = proposal["value"], range(len(self.minimizer.checkpoints))
        if value not in (None, "previous") and (type(value) is not int or value not in numbers):
            raise ValueError(
                f"There is no checkpoint {value!r}. The run has {len(numbers)}, numbered from 0."
            )
        return value

    @traitlets.validate("rerun_device")
    def _is_a_device(self, proposal: Any) -> Any:
        value, names = proposal["value"], [name for name, _ in self.minimizer.progress.devices]
        if value is not None and value not in names:
            raise ValueError(f"There is no device {value!r}. Pass one of {', '.join(names)}.")
        return value

    @traitlets.observe("selected_attempt", "selected_checkpoint", "compare_to")
    def _show_the_latest_choice(self, change: Any) -> None:
        """The graph shows an attempt or checkpoints, so selecting one clears the other."""
        if change["new"] is None:
            return
        if change["name"] == "selected_attempt":
            self.selected_checkpoint = None
        else:
            self.selected_attempt, self.show_checkpoints = None, True

    def _ipython_display_(self) -> None:
        if self._is_on_display:  # it is the value of a cell that has shown it already
            self._is_on_display = False
            return
        # The summary is a separate output, because updating the widget's would remount it.
        if bundle := self._repr_mimebundle_():
            display(bundle[0], metadata=bundle[1], raw=True)
        self._summary.show(self.minimizer.progress, self._driver.state.problem)

    def _go_on_with(self, search: Callable[[], Minimizer]) -> None:
        """Begins the search of a program that has just ended."""
        try:
            self._turn_to(search(), is_asked=False)
        except GraphminError as error:
            self._driver.reject(str(error), is_command=False)

    def _shrink(self, finding: int) -> None:
        shown = (m for m, _ in self._drivers if (w := m.progress.watched) and w.shrunk == finding)
        self._turn_to(next(shown, None) or of_finding(self.minimizer, finding), is_asked=True)

    def _turn_to(self, minimizer: Minimizer, is_asked: bool) -> None:
        if not is_asked and self.minimizer.progress.checkpoint:  # the user has chosen another
            return minimizer.close()
        with self._lock:
            if minimizer is not self.minimizer:
                old = self._driver
                old.rest()
                driver = next((d for m, d in self._drivers if m is minimizer), None)
                if not driver:
                    driver = Driver(minimizer, self._throttle.request, starts=True)
                    self._drivers.append((minimizer, driver))
                    driver.start()
                driver.count_commands_from(old)
                self.minimizer, self._driver, self._already_sent = minimizer, driver, set()
                self.selected_nodes, self.open_folds, self._guesses = [], [], []
                self.selected_attempt = self.selected_checkpoint = self.compare_to = None
            self.show_program = self.show_program and not is_asked
        return self._throttle.request()

    def _listen_to(self, side_comm: Any, _opening: object) -> None:
        side_comm.on_msg(lambda message: self._receive(message["content"]["data"]))

    def _receive(self, data: object) -> None:
        try:
            message = read_message(data)
            if isinstance(message.command, Shrink):
                self._shrink(message.command.finding)
        except GraphminError as error:
            self._driver.reject(str(error), is_command=isinstance(data, dict) and "command" in data)
            return
        if message.command is not None:
            self._driver.submit(message.command)
        elif message.ask is not None:
            self._answer(message.ask)

    def _answer(self, key: str) -> None:
        try:
            self.send(to_json(Answer(key, value=self._look_up(key))))
        except Exception as error:  # The user would never see an error raised in a message handler.
            self.send(to_json(Answer(key, error=f"{key}: {type(error).__name__}: {error}")))

    def _look_up(self, key: str) -> Any:
        if key == "snapshot":
            return self.snapshot
        if key == "graphviz":
            return (STATIC / "graphviz.js").read_text(encoding="utf-8")
        if key == "script":
            return self.minimizer.progress.script or self.minimizer.script()
        if key == "script with inputs":
            return _zipped(session_of(self.minimizer).scripts.files())
        if key == "bug_report":
            return self._driver.bug_report
        if key in ("page", "page with values"):
            return page(session_of(self.minimizer), values=key != "page")
        return detail(self.minimizer, key)

    def _publish(self) -> None:
        with self._lock:
            revision = self.snapshot["revision"] + 1
            fresh = snapshot(self.minimizer, self._driver.state, revision)
            fresh["search"] = [each for each, _ in self._drivers].index(self.minimizer)
            # Send these without being asked, because a busy cell can delay the page's requests.
            for key in visible_details(fresh):
                if key not in self._already_sent:
                    self._already_sent.add(key)
                    self._answer(key)
            if fresh["phase"] not in BUSY_PHASES:
                self._summary.update(self.minimizer.progress, fresh["problem"])
                self._summary_output = self._summary.shown
            self.snapshot = fresh


def _retire_earlier_run_of_this_cell(widget: Debugger) -> None:
    """Running a cell again removes its widgets from the page, and their searches would go on."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    if cell := request.get("metadata", {}).get("cellId"):
        run, widgets = _by_cell.get(cell, ("", []))
        if run != request["header"]["msg_id"]:
            for earlier in filter(None, (each() for each in widgets)):
                earlier._driver.rest()
            widgets = []
        _by_cell[cell] = request["header"]["msg_id"], [*widgets, weakref.ref(widget)]


def _zipped(files: dict[str, bytes]) -> str:
    """A zip archive, in Base64."""
    if sum(map(len, files.values())) > _LARGEST_DOWNLOAD:
        raise GraphminError(
            "The inputs are too large to download. Write both files with "
            "widget.minimizer.result.write_repro(path)."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return base64.b64encode(buffer.getvalue()).decode()
