"""The `%%graphmin` cell magic. Registering it imports neither torch nor the engine."""

import ast
import inspect
import io
import sys
import tokenize
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

_USAGE = 'Write keywords as in Python: %%graphmin check="nan" backward=True'


@magics_class
class GraphminMagics(Magics):
    @no_var_expand
    @cell_magic
    def graphmin(self, line: str, cell: str) -> Any:
        """Runs the cell, and opens the widget on the compiled call in it that fails.

            %%graphmin check="nan" backward=True
            torch.compile(model)(x)

        The first line takes the keywords of `graphmin_widget.debug`. They are evaluated after the
        cell has run. The widget is the cell's value, so `_` is the widget afterwards.
        """
        from graphmin_widget import api
        from graphmin_widget.capturing.caught import Caught

        keywords = _keywords(line)
        known = {key for f in (api.debug, api.Minimizer) for key in inspect.signature(f).parameters}
        known -= {"model", "inputs", "kwargs", "keywords"}
        if unknown := sorted(keywords.keys() - known):
            raise UsageError(f"Unknown keyword {unknown[0]}. Use: {', '.join(sorted(known))}.")
        caught = Caught(announces=False)
        try:
            with caught:
                self._run(cell)
        except Exception as error:
            # The usual way to show wrong numbers is an assertion after the call.
            if not (isinstance(error, AssertionError) and caught.has_calls):
                print(
                    "The cell failed outside any compiled call, so there is no graph to shrink. "
                    "Fix the error below, and run it again.",
                    file=sys.stderr,
                )
                raise
            print("An assertion in the cell failed. Checking its compiled calls.", file=sys.stderr)
        if not caught.has_calls:
            raise UsageError(
                "The cell ran, but called nothing that torch.compile returned. Put the failing "
                "call in it, such as torch.compile(model)(x)."
            )
        return api.debug(caught, **{key: self._value(key, keywords[key]) for key in keywords})

    def _run(self, cell: str) -> None:
        shell: Any = self.shell
        source = shell.transform_cell(cell)
        name = shell.compile.cache(source)  # so that tracebacks and scripts can show its lines
        exec(shell.compile(source, name, "exec"), shell.user_global_ns, shell.user_ns)

    def _value(self, key: str, expression: str) -> Any:
        shell: Any = self.shell
        try:
            return shell.ev(expression)
        except NameError as error:
            raise UsageError(f"In {key}={expression}, {error}. {_USAGE}") from None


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
