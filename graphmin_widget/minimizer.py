"""`Minimizer`, the public class that controls a search. Any thread may call its methods."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from graphmin_widget import arguments
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.checks.kinds import check_of
from graphmin_widget.errors import GraphminError
from graphmin_widget.examples.example import Example
from graphmin_widget.history.attempts import Attempt, Checkpoint, OtherFailure, Rerun, Trial
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.reduce import by_hand
from graphmin_widget.reduce.reducer import Choice
from graphmin_widget.result import Result
from graphmin_widget.session import starting
from graphmin_widget.session.progress import Progress
from graphmin_widget.session.request import Request
from graphmin_widget.session.session import Session
from graphmin_widget.strategies.own import OwnStrategy, strategies_of
from graphmin_widget.watching.caught import Caught, CaughtFinding
from graphmin_widget.workers.site import Here, site_of

if TYPE_CHECKING:
    from distributed import Client

_AS_COMPILED: Any = object()
Chosen = str | OwnStrategy | None


class Minimizer:
    """Captures `model`, confirms that it fails, and shrinks it one candidate at a time.

        minimizer = gw.Minimizer(model, (x,), backend="inductor")
        minimizer.step()  # try one smaller graph
        result = minimizer.run()  # continue to the end

    `inputs` is a tuple of arguments, a dict of keyword arguments, or one tensor. `backend`,
    `options`, `mode` and `dynamic` mean the same as in `torch.compile`, and default to what the
    model was compiled with. In place of a model and its inputs, you can pass a path (see `load`) or
    one of `gw.examples`. The other keywords are described in docs/api.md.
    """

    _starts_itself = True

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        kwargs: Mapping[str, Any] | None = None,
        calls: Iterable[Any] | None = None,
        backend: str | Callable[..., Any] | None = _AS_COMPILED,
        options: dict[str, Any] | None = _AS_COMPILED,
        mode: str | None = _AS_COMPILED,
        dynamic: bool | None = _AS_COMPILED,
        dynamic_shapes: Any = None,
        backward: bool = _AS_COMPILED,
        device: str | torch.device | None = None,
        check: str | Check | Predicate = "auto",
        strategies: Iterable[OwnStrategy] = (),
        workers: "int | Client | None" = None,
        timeout: float | None = None,
        setup: Callable[[], Any] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        trust: bool = False,
        unconfined: bool = False,
        finding: int | None = None,
    ) -> None:
        own = strategies_of(arguments.strategies(strategies))
        is_automatic = isinstance(check, str) and check == "auto"
        wanted = None if is_automatic else check_of(check)
        if isinstance(model, Example):
            backend = model.backend if backend is _AS_COMPILED else backend
            wanted = wanted or (None if model.check == "auto" else check_of(model.check))
            inputs = model.inputs if inputs is None and calls is None else inputs
            model = model.model
        if isinstance(model, CaughtFinding):
            model, finding = model.caught, model.number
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
            own,
            arguments.dynamic_shapes(dynamic_shapes),
            arguments.calls(calls, inputs),
            arguments.flag("unconfined", unconfined),
            arguments.finding(finding),
        )
        if isinstance(model, Caught):
            self._session = starting.from_caught(model, request)
        elif not isinstance(model, str | os.PathLike):
            self._session = starting.from_model(model, inputs, kwargs, request)
        elif inputs is None and kwargs is None:
            self._session = starting.from_path(arguments.expanded_path("path", model), request)
        else:
            raise TypeError("A saved graph has its own inputs. Pass the path alone.")
        if self._starts_itself and not self.progress.opened:
            self.start()

    @classmethod
    def unstarted(cls, *args: Any, **keywords: Any) -> "Minimizer":
        """Creates a `Minimizer` but does not call `start`, so the caller can subscribe first."""
        minimizer = cls.__new__(cls)
        minimizer._starts_itself = False
        cls.__init__(minimizer, *args, **keywords)
        return minimizer

    @property
    def progress(self) -> Progress:
        """A snapshot of the run's current state. Reading it never blocks."""
        return self._session.progress

    @property
    def history(self) -> list[Attempt]:
        """Every candidate that has been tried, with its verdict, oldest first."""
        return self._session.history

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The graphs that the search has reached, by number. Number 0 is the original."""
        return self._session.checkpoints

    @property
    def other_failures(self) -> list[OtherFailure]:
        """The other failures that candidates showed, each listed once. `chase` switches to one."""
        return self._session.other_failures

    @property
    def done(self) -> bool:
        """True once no single edit of any strategy keeps the failure."""
        return self.progress.done

    @property
    def result(self) -> Result:
        """The smallest failing case so far."""
        self._session.start()
        return Result(self._session)

    @property
    def environment(self) -> dict[str, str]:
        """The torch, Python, platform and device that the run began on. Empty until it is saved."""
        return self._session.environment

    def start(self) -> None:
        """Captures the model and confirms that it fails, unless that has been done already."""
        self._session.start()

    def refresh(self) -> bool:
        """Reads what another process has added to the run. Returns True if anything changed."""
        return self._session.refresh()

    def rerun(
        self, numbers: Iterable[int] | None = None, device: str | torch.device | None = None
    ) -> list[Rerun]:
        """Runs checkpoints again, all of them by default, to see whether they still fail.

        for rerun in gw.load(run_dir).rerun([0]):
            print(rerun.verdict)  # "same" if it still fails
        """
        numbers = None if numbers is None else arguments.checkpoint_numbers(numbers)
        executor = self._session.executor
        return self._session.rerun(numbers, executor.site.checked(device or executor.device))

    def compare_devices(self) -> list[Rerun]:
        """Runs the current graph on every available device, without changing the search."""
        return self._session.compare_devices()

    def step(self, strategy: Chosen = None, granularity: int | None = None) -> Attempt | None:
        """Tries one candidate, and accepts it if it still fails.

            attempt = minimizer.step("delta_debugging", granularity=4)
            print(attempt.explanation, attempt.verdict)

        Without arguments, it follows the automatic schedule. It returns None if the strategy has no
        candidate left, or if `pause` was called.
        """
        return self._session.step(self._choice(strategy, granularity))

    def run(
        self,
        strategy: Chosen = None,
        granularity: int | None = None,
        *,
        until_success: bool = False,
    ) -> Result:
        """Repeats `step` until no candidate is left or `pause` is called, and returns the result.

        minimizer.run("truncate_suffix", until_success=True)  # stop at the first smaller graph
        result = minimizer.run()  # follow the automatic schedule to the end
        """
        choice = self._choice(strategy, granularity)
        self._session.run(choice, arguments.flag("until_success", until_success))
        return self.result

    def preview(self, strategy: Chosen = None, granularity: int | None = None) -> Trial | None:
        """Returns the candidate that `step` would try next, without accepting or recording it."""
        return self._session.preview(self._choice(strategy, granularity))

    def try_removing(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph without the named nodes. Returns None only if `pause` was called.

        minimizer.try_removing(["relu", "add_1"])
        """
        return self._session.try_by_hand(by_hand.removing, arguments.node_names(names))

    def try_keeping(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph with only the named nodes. Returns None only if `pause` was called.

        minimizer.try_keeping(["softmax"])
        """
        return self._session.try_by_hand(by_hand.keeping, arguments.node_names(names))

    def pin(self, names: Iterable[str]) -> None:
        """Protects the named nodes, so that no candidate removes them.

        minimizer.pin(["softmax"])
        """
        self._session.pin(added=arguments.node_names(names), removed=frozenset())

    def unpin(self, names: Iterable[str]) -> None:
        """Lets candidates remove the named nodes again."""
        self._session.pin(added=frozenset(), removed=arguments.node_names(names))

    def set_delay(self, seconds: float) -> None:
        """Makes `run` wait this long between attempts, so that an audience can follow it."""
        self._session.publisher.publish(delay=arguments.delay(seconds))

    def pause(self) -> None:
        """Stops `run` or `step`, and cancels the candidate being tested. Any thread may call it."""
        self._session.commands.pause()

    def undo(self) -> bool:
        """Goes back one checkpoint, and keeps the history. Returns False at the original."""
        return self._session.undo()

    def continue_from(self, number: int) -> None:
        """Makes checkpoint `number` the current graph, and keeps the history."""
        self._session.continue_from(arguments.checkpoint_number(number))

    def chase(self, attempt: Attempt) -> None:
        """Switches the search to the failure that `attempt` showed, starting from its candidate.

        minimizer.chase(minimizer.other_failures[0].attempt)
        result = minimizer.run()
        """
        if not self._has(attempt):
            advice = "Pass an attempt of this run, such as other_failures[0].attempt."
            raise arguments.BadArgument("attempt", attempt, advice)
        self._session.chase(attempt)

    def move_to(self, device: str | torch.device) -> None:
        """Runs candidates on `device` from now on. Raises if the failure does not happen there."""
        self._session.move_to(self._session.executor.site.checked(device))

    def script(self) -> str:
        """Returns the result so far as a script. Unlike `write_repro`, it does not verify it."""
        self._session.start()
        return self._session.scripts.preview()

    def explain(self, pythons: Sequence[str | os.PathLike[str]] = ()) -> Explanation | None:
        """Finds out why the current graph fails, as `Result.explain` does. None if it is paused."""
        return self.result.explain(pythons) if pythons else self._session.explain()

    def bug_report(self, anonymize: bool = False) -> str:
        """Returns the result as Markdown, ready to paste into PyTorch's issue form."""
        return self.result.bug_report(anonymize)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls `listener()` whenever `progress` changes. Returns a function that unsubscribes."""
        return self._session.publisher.subscribe(arguments.function("listener", listener, ()))

    def close(self) -> None:
        """Stops the workers and unlocks the run's folder. You can still continue the run later."""
        self._session.close()

    def __repr__(self) -> str:
        if not (point := self.progress.checkpoint):
            return "<Minimizer>"
        return f"<Minimizer {point.failure.title}: {point.node_count} nodes>"

    def _choice(self, strategy: Chosen, granularity: int | None) -> Choice:
        return Choice.of(strategy, arguments.granularity(granularity), self.progress.own_strategies)

    def _has(self, attempt: Any) -> bool:
        """Compares attempts by content, because the same run may have been opened twice."""
        return isinstance(attempt, Attempt) and any(
            (own.number, own.base.number, own.explanation)
            == (attempt.number, attempt.base.number, attempt.explanation)
            for own in self.history
        )


def of_finding(minimizer: Minimizer, number: int) -> Minimizer:
    """An unstarted search for another finding of the same program."""
    if not (make := minimizer._session.of_finding):
        raise GraphminError(
            "The program's record is not in this run, so only one finding can be shrunk."
        )
    other = Minimizer.__new__(Minimizer)
    other._session = make(number)
    return other


def session_of(minimizer: Minimizer) -> Session:
    """Gives the widget the session, so that a pause also stops the commands that it has queued."""
    return minimizer._session
