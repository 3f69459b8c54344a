"""The `graphmin` command. Torch is imported only once a command has something to do."""

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from graphmin_widget import names
from graphmin_widget.cli import output, ranks
from graphmin_widget.cli.keywords import Copy, Keywords
from graphmin_widget.cli.output import UsageError

_PASSING_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
_OWN = "or your own, as FILE.py:NAME or MODULE:NAME."
_EXIT_CODES = (
    "Exit codes: 0 done, 1 error, 2 wrong usage, 3 nothing fails, 4 time budget spent, "
    "5 inconclusive, 130 Ctrl-C, 143 SIGTERM."
)

_app = typer.Typer(
    help="Shrink a graph that fails under torch.compile to a few lines that reproduce the failure.",
    epilog=_EXIT_CODES,
    add_completion=False,
    rich_markup_mode=None,
)


def _option(text: str, metavar: str | None = None, *names: str, **keywords: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, **keywords)


def _seconds(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    seconds = float(text[:-1]) * unit if unit else float(text)
    if not 0 < seconds < 1e9:
        raise ValueError(text)
    return seconds


Saved = Annotated[
    Path, typer.Argument(help="A run folder, or a file, folder or log written by PyTorch.")
]
Backend = Annotated[
    str | None,
    _option(f"A torch.compile backend, {', '.join(names.OTHER_BACKENDS)}, none, {_OWN}", "NAME"),
]
Check = Annotated[
    str | None,
    _option(f"The failure to look for: auto, {', '.join(names.CHECKS)}, {_OWN}", "NAME"),
]
Match = Annotated[str | None, _option("Shrink only a failure whose text matches this.", "REGEX")]
Setup = Annotated[str | None, _option("A function to call once in each worker.", "FILE.py:NAME")]
Device = Annotated[str | None, _option("Where candidates run, such as cpu or cuda:1.", "NAME")]
Workers = Annotated[
    int | None,
    _option("How many worker processes to use. 0 runs candidates in this process.", "N", min=0),
]
Scheduler = Annotated[str | None, _option("Run candidates on this Dask cluster.", "ADDRESS")]
Timeout = Annotated[
    float | None,
    _option("The time limit for one candidate: 90, 10m or 2h.", "TIME", parser=_seconds),
]
Budget = Annotated[
    float | None, _option("Stop searching after this long: 90, 10m or 2h.", "TIME", parser=_seconds)
]
RunDir = Annotated[Path | None, _option("Where the run is saved.", "FOLDER")]
Output = Annotated[
    Path | None, _option("Also write the repro script to this file.", "FILE", "--output")
]
Trust = Annotated[
    bool,
    _option(
        "Allow pickles and other code in the files. Use only if you trust them.", None, "--trust"
    ),
]
Unconfined = Annotated[
    bool,
    _option("Let copies of your code write anywhere and use the network.", None, "--unconfined"),
]
Finding = Annotated[
    int | None, _option("Shrink this finding, as numbered by graphmin show.", "N", min=1)
]
Anonymize = Annotated[
    bool, _option("Remove your names and paths from what is written.", None, "--anonymize")
]
Json = Annotated[
    bool, _option("Print one JSON object, and nothing else, on stdout.", None, "--json")
]


@_app.command(context_settings=_PASSING_ON, epilog=_EXIT_CODES)
def run(
    context: typer.Context,
    path: Annotated[
        str, typer.Argument(help="Your script or command, or a file or folder written by PyTorch.")
    ],
    backend: Backend = None,
    dynamic: Annotated[bool | None, _option("Use dynamic shapes, as in torch.compile.")] = None,
    backward: Annotated[bool | None, _option("Check the gradients too.")] = None,
    check: Check = None,
    match: Match = None,
    setup: Setup = None,
    call: Annotated[
        int | None,
        _option("Stop the program just before its Nth compiled call, and shrink that.", "N", min=1),
    ] = None,
    once: Annotated[
        bool, _option("Run no copy of the script to compare or shrink it.", None, "--once")
    ] = False,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    budget: Budget = None,
    run_dir: RunDir = None,
    copy: Output = None,
    anonymize: Anonymize = False,
    trust: Trust = False,
    unconfined: Unconfined = False,
    json: Json = False,
) -> None:
    """Shrink the compiled call that fails in your program, or the graph in PyTorch's files.

    \b
    Examples:
      graphmin run train.py --output repro.py -- --batch-size 8
      graphmin run -- torchrun --nproc-per-node 2 train.py

    Your program is run once, and every Python process in it is watched. It gets every argument
    after --, and any option that is not listed here. PyTorch's files (minifier_launcher.py,
    repro.py, fx_graph_runnable.py, a folder of them, a .pt2 archive) are read and never run.
    """
    if path.startswith("-"):
        hint = ". For a module, use: graphmin run -- python -m NAME" if path == "-m" else ""
        raise UsageError(f"No such option: {path}{hint}")
    try:
        with output.reporting(json, budget) as report:
            from graphmin_widget.cli import shrinking

            given = shrinking.Invocation([path, *context.args], call, once, _taken(context, path))
            shrinking.run(given, Keywords.among(locals()), Copy(copy, anonymize), report)
    finally:
        ranks.wait_for_the_others()


def _taken(context: typer.Context, program: str) -> list[str]:
    """Our options that come after the program's name, where they look like its own."""
    words = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    later = words[words.index(program, 2) :] if program in words[2:] else []
    ours = {name for each in context.command.params for name in (*each.opts, *each.secondary_opts)}
    return [name for word in later if (name := word.partition("=")[0]) in ours - {"path"}]


@_app.command(epilog=_EXIT_CODES)
def resume(
    path: Annotated[Path, typer.Argument(help="A run folder.")],
    finding: Finding = None,
    backend: Backend = None,
    check: Check = None,
    match: Match = None,
    setup: Setup = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    budget: Budget = None,
    run_dir: Annotated[
        Path | None, _option("Copy the run here, and continue the copy.", "FOLDER")
    ] = None,
    copy: Output = None,
    anonymize: Anonymize = False,
    trust: Trust = False,
    unconfined: Unconfined = False,
    json: Json = False,
) -> None:
    """Continue a saved run, or shrink another of its findings.

    If you passed your own --backend, --check or --setup, name them again.
    """
    with output.reporting(json, budget) as report:
        from graphmin_widget.cli import shrinking

        shrinking.resume(path, Keywords.among(locals()), Copy(copy, anonymize), report)


@_app.command()
def show(path: Saved, trust: Trust = False, json: Json = False) -> None:
    """Summarise a run or PyTorch's files, without running anything."""
    with output.reporting(json) as report:
        from graphmin_widget import api
        from graphmin_widget.cli import summary

        facts = summary.facts(api.load(path, trust=trust))
        report.finish(facts, summary.text(facts, timeline=True))


@_app.command(epilog=_EXIT_CODES)
def explain(
    path: Saved,
    backend: Backend = None,
    check: Check = None,
    setup: Setup = None,
    device: Device = None,
    workers: Workers = None,
    pythons: Annotated[
        list[str] | None,
        _option("Also run the script under this Python. It can be repeated.", "PATH", "--python"),
    ] = None,
    anonymize: Anonymize = False,
    trust: Trust = False,
    unconfined: Unconfined = False,
    json: Json = False,
) -> None:
    """Find the cause of a run's failure, and print a bug report for PyTorch."""
    with output.reporting(json) as report:
        from graphmin_widget import api, progress_bar

        minimizer = api.load(path, **Keywords.among(locals()).resolved())
        with contextlib.closing(minimizer), progress_bar.showing(minimizer):
            why = minimizer.result.explain(pythons or ())
            text = minimizer.bug_report(anonymize)
        culprit = why.culprit and dataclasses.asdict(why.culprit)
        versions = list(map(dataclasses.asdict, why.versions))
        facts = {} if anonymize else {"culprit": culprit, "versions": versions}
        report.finish({"report": text} | facts, text)


@_app.command()
def export(
    path: Saved,
    page: Annotated[Path, typer.Argument(help="The HTML file to write.")],
    values: Annotated[
        bool, _option("Include tensor values in the page.", None, "--values")
    ] = False,
    anonymize: Anonymize = False,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Write one HTML file that replays a run or PyTorch's files, offline and without Python."""
    if page.suffix.lower() not in (".html", ".htm"):  # swapped arguments would overwrite a log
        raise UsageError(f"The file to write comes second, and ends in .html: {page} does not.")
    with output.reporting(json) as report:
        from graphmin_widget import api

        api.load(path, trust=trust).result.write_html(page, values, anonymize)
        held = "holds tensor values" if values else "holds no tensor values"
        report.finish({"page": str(page), "values": values}, f"Wrote {page}. It {held}.")


@_app.command(context_settings=_PASSING_ON)
def view(
    context: typer.Context,
    path: Saved,
    finding: Finding = None,
    backend: Backend = None,
    check: Check = None,
    setup: Setup = None,
    device: Device = None,
    trust: Trust = False,
    unconfined: Unconfined = False,
) -> None:
    """Open the widget on a run or PyTorch's files, in JupyterLab.

    Other options, such as --no-browser and --port=8890, go to JupyterLab. Ctrl-C ends it.
    """
    if str(path).startswith("-"):
        raise UsageError(f"Put JupyterLab's options, such as {path}, after the path.")
    with output.reporting(as_json=False):
        from graphmin_widget.cli import viewing

        viewing.view(path, Keywords.among(locals()), context.args)


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    try:
        sys.exit(_app(arguments, prog_name="graphmin", standalone_mode=False))
    except UsageError as error:
        ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
        output.report_usage(error, "--json" in ours)
