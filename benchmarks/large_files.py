"""The time and memory that it takes to open or refuse very large files, each in a new process.

python -m benchmarks.large_files [NAME ...]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

_MB = 10**6
_LOG = "Started off with 9 nodes\n"
_STEP = "Strategy: Truncate suffix (G: 2) (9 nodes, 1 inputs)\nFAIL: Truncate suffix\n"


def _script(body: str = "", after: str = "") -> str:
    return (
        "import torch\nclass Repro(torch.nn.Module):\n    def forward(self, x):\n"
        f"{body}\n        return (x,)\nargs = [rand_strided((4,), (1,))]\n{after}"
    )


def _with_list(items: int) -> str:
    return _script(f"        y = x.view([{'1,' * items}])")


def _with_nodes(nodes: int) -> str:
    line = "        v{1} = torch.ops.aten.sin.default(v{0});  v{0} = None\n"
    return _script("        v0 = x\n" + "".join(line.format(n, n + 1) for n in range(nodes)))


FILES: dict[str, Callable[[], str]] = {
    "newlines": lambda: "\n" * 60 * _MB,
    "one_line": lambda: "a" * 60 * _MB,
    "spaces": lambda: " " * 60 * _MB + _script(),
    "emoji": lambda: "> \U0001f600\xa0" + "a" * 60 * _MB + "\n" + _script(),
    "quoting": lambda: ">" * 60 * _MB + "\n" + _script(),
    "list_200kB": lambda: _with_list(100_000),
    "list_2MB": lambda: _with_list(_MB),
    "list_15MB": lambda: _with_list(7_500_000),
    "list_over_lines": lambda: _script("        y = x.view([" + "1,1,1,1,\n" * 400_000 + "])"),
    "list_in_f_string": lambda: _script(after="a = f'{[" + "1," * _MB + "]}'"),
    "f_string_fields": lambda: _script(after="a = f'" + "{a}" * 70_000 + "'"),
    "strings": lambda: _script(after="a = " + "'' " * 5 * _MB),
    "long_string": lambda: _script(after="a = '" + "1," * 7 * _MB + "'"),
    "long_name": lambda: _script("        y = " + "a" * 15 * _MB),
    "statements": lambda: _script(after="a = 1\n" * 450_000),
    "semicolons": lambda: _script(after="a;" * 7 * _MB),
    "comments": lambda: _script("        # a, b, c\n" * 450_000),
    "nodes_10k": lambda: _with_nodes(10_000),
    "nodes_210k": lambda: _with_nodes(210_000),
    "markdown": lambda: ("> “word” " + "word " * 25 + "\n") * 450_000 + f"```\n{_script()}```\n",
    "fences": lambda: "```\n" * 450_000 + _script(),
    "script_then_prose": lambda: _script(after="It fails with this error, again.\n" * 400_000),
    "log_lines": lambda: _LOG + ("word " * 26 + "\n") * 450_000,
    "log_steps_5k": lambda: _LOG + _STEP * 5000,
    "log_steps_200k": lambda: _LOG + _STEP * 200_000,
    "log_colours": lambda: _LOG + "\x1b[0ma" * 12 * _MB,
    "log_list": lambda: _LOG + "Error('', [" + "1," * 7 * _MB + "])",
    "list_then_log": lambda: "[" + "1," * 7 * _MB + "]\n" + _LOG,
}


def measure(path: Path) -> str:
    """Importing torch counts towards the memory, and not the time."""
    import graphmin_widget as gw

    load, start, processor = gw.load, time.perf_counter(), time.process_time()
    try:
        with contextlib.closing(load(path, run_dir=path.with_name("run"))):
            outcome = "opened"
    except gw.GraphminError as error:
        outcome = str(error).replace(str(path), path.name)[:130]
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    # Unlike `getrusage`, this does not start at the parent's peak.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    return f"{seconds:5.1f} s ({processor:4.1f} s of CPU) {peak:5} MiB  {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--file", type=Path, help="measure this file, in this process")
    options = parser.parse_args()
    if options.file:
        print(measure(options.file))
        return
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "file.txt")
            path.write_text(FILES[name](), encoding="utf-8")
            print(f"{name:18}", end="", flush=True)
            command = ["-m", "benchmarks.large_files", f"--file={path}"]
            subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
