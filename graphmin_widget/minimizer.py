"""The public face of a search: starting, stepping, running and undoing, from any thread."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from graphmin_widget import arguments
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.errors import GraphminError
from graphmin_widget.examples.example import Example
from graphmin_widget.history.attempts import (
    Attempt,
    Checkpoint,
    OtherFailure,
    Progress,
    Rerun,
    Trial,
)
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.reduce import by_hand
from graphmin_widget.reduce.reducer import Choice
from graphmin_widget.result import Result
from graphmin_widget.session import confirming, recheck, starting
from graphmin_widget.session.request import Request
from graphmin_widget.strategies.own import OwnStrategy, strategies_of
from graphmin_widget.workers.site import Here, site_of

if TYPE_CHECKING:
    from distributed import Client

_AS_COMPILED: Any = object()
Chosen = str | OwnStrategy | None


class Minimizer:
    """Captures `model`, confirms that it fails, and shrinks it one candidate at a time.

    `inputs` is a tuple of arguments, a dict of keyword arguments, or one tensor. `backend`,
    `options`, `mode` and `dynamic` are those of `torch.compile`, and default to what the model was
    compiled with. A path, as for `load`, or one of `examples` stands in for the model and its
    inputs. The other keywords are described in docs/api.md.
    """

    _starts_itself = True

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        kwargs: Mapping[str, Any] | None = None,
        backend: str | Callable[..., Any] | None = _AS_COMPILED,
        options: dict[str, Any] | None = _AS_COMPILED,
        mode: str | None = _AS_COMPILED,
        dynamic: bool | None = _AS_COMPILED,
        backward: bool = _AS_COMPILED,
        device: str | torch.device | None = None,
        check: str | Check | Predicate = "auto",
        strategies: Iterable[OwnStrategy] = (),
        workers: "int | Client | None" = None,
        timeout: float | None = None,
        setup: Callable[[], Any] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        trust: bool = False,
    ) -> None:
        own = strategies_of(arguments.strategies(strategies))
        is_automatic = isinstance(check, str) and check == "auto"
        wanted = None if is_automatic else Check.of(check)
        if isinstance(model, Example):
            backend = model.backend if backend is _AS_COMPILED else backend
            wanted = wanted or (None if model.check == "auto" else Check.of(model.check))
            model, inputs = model.model, model.inputs if inputs is None else inputs
        given = {
            "backend": backend,
            "options": options,
            "mode": mode,
            "dynamic": dynamic,
            "backward": backward,
        }
        given = {name: value for name, value in given.items() if value is not _AS_COMPILED}
        if kwargs is not None:
            kwargs = arguments.table("kwargs", kwargs, "Pass a dict of keyword arguments.")
        site = site_of(workers)
        request = Request(
            arguments.compile_settings(given),
            None if device is None else site.checked(device),
            wanted,
            arguments.workers(workers) if isinstance(site, Here) else workers,
            site,
            arguments.timeout(timeout),
            arguments.function("setup", setup, ()) if setup else None,
            None if run_dir is None else arguments.expanded_path("run_dir", run_dir),
            arguments.flag("trust", trust),
        )
        if not isinstance(model, str | os.PathLike):
            self._run = starting.from_model(model, inputs, kwargs, request)
        elif inputs is None and kwargs is None:
            self._run = starting.from_path(arguments.expanded_path("path", model), request)
        else:
            raise TypeError("A saved graph has its own inputs. Pass the path alone.")
        self._state, self._search = self._run.state, self._run.search
        self._search.own = own
        self._run.progress = replace(self._run.progress, own_strategies=own)
        if self._starts_itself:
            self.start()

    @classmethod
    def unstarted(cls, *args: Any, **keywords: Any) -> "Minimizer":
        """For callers that show the start as it happens."""
        minimizer = cls.__new__(cls)
        minimizer._starts_itself = False
        cls.__init__(minimizer, *args, **keywords)
        return minimizer

    @property
    def progress(self) -> Progress:
        """Where the run stands. Reading it never waits."""
        return self._run.progress

    @property
    def history(self) -> list[Attempt]:
        """The attempts, in order."""
        return self._run.history

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """By number; 0 is the graph as captured."""
        return self._run.checkpoints

    @property
    def other_failures(self) -> list[OtherFailure]:
        """The failures met on the way that are not being chased, once each."""
        return self._run.other_failures

    @property
    def done(self) -> bool:
        """True once no single edit of any strategy keeps the failure."""
        return self.progress.done

    @property
    def result(self) -> Result:
        """The smallest failing case so far."""
        self._run.start()
        return Result(self._run)

    @property
    def environment(self) -> dict[str, str]:
        """The torch, Python, platform and device that the run began on, once it has a folder."""
        return self._run.environment

    def start(self) -> None:
        self._run.start()

    def refresh(self) -> bool:
        """Reads what another process has added to the run. True if anything changed."""
        return self._run.refresh()

    def rerun(
        self, numbers: Iterable[int] | None = None, device: str | torch.device | None = None
    ) -> list[Rerun]:
        """Runs checkpoints again, all by default, to see whether they still fail."""
        run, found = self._run, list[Rerun]()
        numbers = None if numbers is None else arguments.checkpoint_numbers(numbers)
        run.start()
        points = self.checkpoints if numbers is None else list(map(self._checkpoint, numbers))
        name = run.runner.site.checked(device or run.runner.device)
        self.pause()
        with run.working(timed=False):
            for rerun in run.rerun(points, name):
                found.append(rerun)  # one by one, so that a pause keeps them
        return found

    def compare_devices(self) -> list[Rerun]:
        """Runs the current graph on every device. The search stays where it is."""
        run, found = self._run, list[Rerun]()
        run.start()
        self.pause()
        with run.working(timed=False):
            point = self._state.current
            others = (rerun for rerun in self.progress.reruns if rerun.checkpoint != point.number)
            run.publish(reruns=tuple(others))
            for name, _ in self.progress.devices:
                found += run.rerun([point], name)
        return found

    def step(self, strategy: Chosen = None, granularity: int | None = None) -> Attempt | None:
        """Tries one candidate. Returns None if this choice has none left, or on `pause`."""
        choice, run = self._choice(strategy, granularity), self._run
        if not run.start():
            return None
        with run.working():
            return run.step(choice)
        return None

    def run(
        self,
        strategy: Chosen = None,
        granularity: int | None = None,
        *,
        until_success: bool = False,
    ) -> Result:
        """Steps until this choice has no candidate left, or until `pause`."""
        choice, run = self._choice(strategy, granularity), self._run
        until_success = arguments.flag("until_success", until_success)
        if not run.start():
            return self.result
        with run.working(running=True):
            while attempt := run.step(choice, speculate=True):
                is_over = self.done or (until_success and attempt.accepted)
                if is_over or run.runner.stopping.wait(self.progress.delay):
                    break
        return self.result

    def preview(self, strategy: Chosen = None, granularity: int | None = None) -> Trial | None:
        """The candidate that `step` would try."""
        choice, run = self._choice(strategy, granularity), self._run
        run.start()
        with run.working():
            run.get_ready()
            run.publish(preview=self._search.peek(choice))
        return self.progress.preview

    def try_removing(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph without these nodes. Returns None only on `pause`."""
        return self._try(by_hand.removing, names)

    def try_keeping(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph with only these nodes. Returns None only on `pause`."""
        return self._try(by_hand.keeping, names)

    def pin(self, names: Iterable[str]) -> None:
        """No candidate will remove these nodes."""
        chosen = arguments.node_names(names)
        self._run.take_over()
        by_hand.known(self._state.current.case.graph, chosen)
        self._search.pin_only(self._state.pinned | chosen)
        self._run.publish(preview=None)

    def unpin(self, names: Iterable[str]) -> None:
        chosen = arguments.node_names(names)
        self._run.take_over()
        self._search.pin_only(self._state.pinned - chosen)
        self._run.publish(preview=None)

    def set_delay(self, seconds: float) -> None:
        """Waits this long between the attempts of a run, for an audience to follow."""
        self._run.publish(delay=arguments.delay(seconds))

    def pause(self) -> None:
        """Ends a run, from any thread, and cancels the query in flight."""
        self._run.pause()

    def undo(self) -> bool:
        """Goes back one checkpoint, if there is one. The history keeps everything."""
        with self._interrupting():
            if parent := self._state.current.parent:
                self._go_to(parent)
        return parent is not None

    def continue_from(self, number: int) -> None:
        """Goes to any checkpoint. The history keeps everything."""
        number = arguments.checkpoint_number(number)
        with self._interrupting():
            self._go_to(self._checkpoint(number))

    def chase(self, attempt: Attempt) -> None:
        """Goes on from the attempt's candidate, after the failure that it showed."""
        runner = self._run.runner
        if not self._has(attempt):
            advice = "Pass an attempt of this run, such as other_failures[0].attempt."
            raise arguments.BadArgument("attempt", attempt, advice)
        with self._interrupting():
            self._run.get_ready()
            self._run.publish(activity="Confirming the other failure")
            with runner.on(runner.site.checked(attempt.base.case.settings.device)):
                self._search.restate(*recheck.other_failure(attempt, runner), attempt.base)
            runner.use_device(self._state.current.case.settings.device)

    def move_to(self, device: str | torch.device) -> None:
        """Runs candidates on `device` from now on, if the failure shows there."""
        runner = self._run.runner
        name = runner.site.checked(device)
        with self._interrupting():
            point = self._state.current
            # Any other checkpoint is tried there before the search goes on.
            if name != runner.device and not (
                self.progress.absent_device or confirming.is_needed(point, runner)
            ):
                self._run.get_ready()
                self._run.publish(activity=f"Checking that it fails on {name}")
                self._search.restate(
                    *recheck.on_device(point, name, runner, self._state.rate), point
                )
            runner.use_device(name)

    def script(self) -> str:
        """The current checkpoint as a script, which has not been run."""
        self._run.start()
        return self._run.script()

    def explain(self) -> Explanation | None:
        """Tests what the current graph needs in order to fail. Returns None only on `pause`."""
        self._run.start()
        return self._run.explain(self._state.current)

    def bug_report(self) -> str:
        """The result as Markdown for PyTorch's issue form."""
        return self.result.bug_report()

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls `listener` whenever `progress` changes. Returns the function that ends that."""
        listeners = self._run.listeners
        listeners.append(arguments.function("listener", listener, ()))
        return lambda: listeners.remove(listener) if listener in listeners else None

    def close(self) -> None:
        """Stops the workers and lets go of the run's folder, until there is more to do."""
        self._run.close()

    def __repr__(self) -> str:
        if not (point := self.progress.checkpoint):
            return "<Minimizer>"
        return f"<Minimizer {point.failure.title}: {point.size.nodes} nodes>"

    def _choice(self, strategy: Chosen, granularity: int | None) -> Choice:
        return Choice.of(strategy, arguments.granularity(granularity), self.progress.own_strategies)

    def _has(self, attempt: Any) -> bool:
        """By content, since the same run may have been opened twice."""
        return isinstance(attempt, Attempt) and any(
            (own.number, own.base.number, own.explanation)
            == (attempt.number, attempt.base.number, attempt.explanation)
            for own in self.history
        )

    def _try(self, make: by_hand.MakeMove, names: Iterable[str]) -> Attempt | None:
        chosen = arguments.node_names(names)
        with self._interrupting():
            self._run.get_ready()
            graph = self._state.current.case.graph
            move = make(graph, by_hand.known(graph, chosen), self._state.pinned)
            return self._run.attempt(self._search.offer(move))
        return None

    def _checkpoint(self, number: int) -> Checkpoint:
        if number not in range(count := len(self._state.checkpoints)):
            raise GraphminError(f"There is no checkpoint {number}. Pass one from 0 to {count - 1}.")
        return self._state.checkpoints[number]

    def _go_to(self, point: Checkpoint) -> None:
        self._search.go_to(point)
        runner = self._run.runner
        if point.confirmed and (device := runner.site.full_name(point.case.settings.device)):
            runner.use_device(device)

    @contextlib.contextmanager
    def _interrupting(self) -> Iterator[None]:
        """For work that ends a run in progress."""
        self._run.start()
        self.pause()
        with self._run.working():
            self._run.take_over()
            yield
