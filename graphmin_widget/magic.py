"""The `%%graphmin` cell magic. Registering it imports neither torch nor the engine."""

import ast
import contextlib
import inspect
import io
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.display import display

_USAGE = 'Write keywords as in Python: %%graphmin check="nan" stop=True'
_CALL = "get_ipython().run_cell_magic('graphmin', "
_AWAITED_CALL = "await get_ipython().magics_manager.registry['GraphminMagics'].run_async("


@magics_class
class GraphminMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        shell.input_transformers_post.append(self._awaited_if_async)

    @no_var_expand
    @cell_magic
    def graphmin(self, line: str, cell: str) -> Any:
        """Runs the cell, and opens the widget on the compiled graph in it that goes wrong.

            %%graphmin stop=True
            train(torch.compile(model))

        The first line takes `stop`, as in `graphmin_widget.capture`, and the keywords of
        `graphmin_widget.debug`. The widget is the cell's value, so `_` is the widget afterwards.
        """
        keywords, code = _known_keywords(line), self._compiled(cell)
        with self._watching(keywords, code) as shown:
            self._evaluate(code)
        return shown[0]

    async def run_async(self, line: str, cell: str) -> Any:
        keywords, code = _known_keywords(line), self._compiled(cell)
        with self._watching(keywords, code) as shown:
            await self._evaluate(code)
        return shown[0]

    def _awaited_if_async(self, lines: list[str]) -> list[str]:
        """A magic cannot await, so a cell with a top-level `await` becomes an awaited call."""
        if len(lines) == 1 and lines[0].startswith(_CALL):
            arguments = lines[0].removeprefix(_CALL)
            with contextlib.suppress(SyntaxError, ValueError):  # the magic itself reports these
                _, cell = ast.literal_eval(f"({arguments}")
                if self._compiled(cell).co_flags & inspect.CO_COROUTINE:
                    return [_AWAITED_CALL + arguments]
        return lines

    def _compiled(self, cell: str) -> CodeType:
        shell: Any = self.shell
        source = "\n" + shell.transform_cell(cell)  # the first line was the magic's
        # So that tracebacks and scripts can show its lines.
        name = shell.compile.cache(source, shell.displayhook.prompt_count, source)
        with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            return shell.compile(source, name, "exec")

    def _evaluate(self, code: CodeType) -> Any:
        shell: Any = self.shell
        return eval(code, shell.user_global_ns, shell.user_ns)

    @contextlib.contextmanager
    def _watching(self, keywords: dict[str, str], code: CodeType) -> Iterator[Any]:
        """Yields a list that gets the widget, which is shown from the first compiled call on."""
        from graphmin_widget import api, arguments
        from graphmin_widget.checks.check import Check
        from graphmin_widget.checks.kinds import check_of
        from graphmin_widget.watching.caught import Caught
        from graphmin_widget.watching.options import WatchOptions

        stops = arguments.flag("stop", self._value("stop", keywords.pop("stop", "False")))
        check = Check()
        with contextlib.suppress(UsageError):  # it may use a name that the cell defines
            check = check_of(self._value("check", keywords.get("check", "'auto'")))
        caught = Caught(announces=False, options=WatchOptions(check, stops))
        teach, shown = self._value("teach", keywords.pop("teach", "False")), list[Any]()

        def show() -> None:
            shown.append(api.debug(caught, teach=teach))
            caught.on_exit.clear()  # the keywords may name what the cell has yet to define
            display(shown[0])

        def search() -> Any:
            values = {key: self._value(key, text) for key, text in keywords.items()}
            return api.Minimizer.unstarted(caught, **values)

        caught.on_first_call.append(show)
        try:
            with caught:
                yield shown
        except KeyboardInterrupt:
            if not caught.news:
                self._conclude(shown, search)
                raise
        except Exception as error:
            # The usual way to show wrong numbers is an assertion after the call.
            if not (caught.has_calls and (isinstance(error, AssertionError) or caught.news)):
                _say("The cell failed outside compiled code, so there is no graph to shrink.")
                self._conclude(shown, search)
                raise
            _print_from(code.co_filename, error)
        if not caught.has_calls:
            raise UsageError(
                "The cell ran, but called nothing that torch.compile returned. Put the failing "
                "call in it, such as torch.compile(model)(x)."
            )
        if caught.error:
            _print_from(code.co_filename, caught.error)
        elif caught.news:
            _say(caught.news)
        if not shown:  # no call could be seen
            shown.append(api.debug(search(), teach=teach))
            return
        minimizer = search()
        shown[0]._go_on_with(lambda: minimizer)
        shown[0]._is_on_display = True

    def _conclude(self, shown: list[Any], search: Callable[[], Any]) -> None:
        for widget in shown:
            widget._go_on_with(search)

    def _value(self, key: str, expression: str) -> Any:
        shell: Any = self.shell
        try:
            return shell.ev(expression)
        except NameError as error:
            raise UsageError(f"In {key}={expression}, {error}. {_USAGE}") from None


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _print_from(filename: str, error: BaseException) -> None:
    """Prints the traceback from its first frame in `filename`, without those that ran the cell."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != filename:
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)


def _known_keywords(line: str) -> dict[str, str]:
    from graphmin_widget import api

    keywords, takers = _keywords(line), (api.capture, api.debug, api.Minimizer)
    known = {key for taker in takers for key in inspect.signature(taker).parameters}
    known -= {"model", "inputs", "kwargs", "keywords"}
    if unknown := sorted(keywords.keys() - known):
        raise UsageError(f"Unknown keyword {unknown[0]}. Use: {', '.join(sorted(known))}.")
    return keywords


def _keywords(line: str) -> dict[str, str]:
    """Maps each keyword to its expression. Keywords are separated by spaces or commas."""
    line = line.strip()
    try:
        for start in reversed(_keyword_starts(line)[1:]):
            line = f"{line[:start].rstrip(', ')}, {line[start:]}"
        call = ast.parse(f"keywords({line}\n)", mode="eval").body
    except (SyntaxError, tokenize.TokenError):
        call = None
    if not isinstance(call, ast.Call) or call.args or not all(word.arg for word in call.keywords):
        raise UsageError(f"Cannot read {line!r}. {_USAGE}")
    return {str(word.arg): ast.unparse(word.value) for word in call.keywords}


def _keyword_starts(line: str) -> list[int]:
    starts, depth, previous = [], 0, 0
    for token in tokenize.generate_tokens(io.StringIO(line).readline):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if token.string == "=" and not depth:
                starts.append(previous)
        previous = token.start[1]
    return starts
