"""Spends less time on Inductor's C++, without changing the code that the compiler makes of it."""

import contextlib
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from graphmin_widget._torch.inductor_progress import PastTheFailure

SYNTAX_ONLY = "-fsyntax-only"


def load_inductor() -> None:
    """Imports Inductor while it waits for the subprocesses that probe the CPU."""
    from torch._inductor import codecache, cpp_builder, cpu_vec_isa  # noqa: F401

    with ThreadPoolExecutor(1) as pool:
        pool.submit(cpu_vec_isa.valid_vec_isa_list)
        from torch._inductor import compile_fx  # noqa: F401
        from torch._inductor.codegen import cpp  # noqa: F401


def link_faster() -> None:
    """For workers. The usual linker takes a third of the time to build a small kernel."""
    from torch._inductor import cpp_builder, exc

    run = cpp_builder._run_compile_cmd

    def with_gold(command: str, folder: str) -> None:
        if ".main.so" in command and SYNTAX_ONLY not in command:
            with contextlib.suppress(exc.CppCompileError):  # it must be the user's own error
                return run(f"{command} -fuse-ld=gold", folder)
        return run(command, folder)

    if shutil.which("ld.gold"):
        vars(cpp_builder)["_run_compile_cmd"] = with_gold


@contextlib.contextmanager
def checking_syntax(then_stop: bool) -> Iterator[None]:
    """Gives C++ kernels to the compiler's front end, and stops or builds them if it takes them."""
    from torch._inductor.async_compile import AsyncCompile
    from torch._inductor.codecache import CppPythonBindingsCodeCache as Kernels
    from torch._inductor.codecache import LambdaFuture

    thread, build, wait = threading.get_ident(), AsyncCompile.cpp_pybinding, AsyncCompile.wait

    def check(compiler: Any, types: list[str], source: str) -> Any:
        if threading.get_ident() != thread:
            return build(compiler, types, source)
        jobs: list[Any] = []  # there is none for a kernel that was built before
        with mock.patch.dict(Kernels.cache):
            Kernels.load_pybinding_async(types, source, submit_fn=jobs.append)
        if then_stop:
            return LambdaFuture(lambda: _check_syntax(jobs))
        _check_syntax(jobs)
        return build(compiler, types, source)

    def stop(compiler: Any, scope: dict[str, Any]) -> None:
        if then_stop and threading.get_ident() == thread:
            compiler._wait_futures(scope)  # whose frame names the kernel that fails
            raise PastTheFailure
        wait(compiler, scope)

    with mock.patch.multiple(AsyncCompile, cpp_pybinding=check, wait=stop):
        yield


def _check_syntax(jobs: list[Any]) -> None:
    from torch._inductor.cpp_builder import run_compile_cmd

    for builder in (job.args[1][0] for job in jobs):
        folder = Path(builder.get_target_file_path()).parent
        run_compile_cmd(f"{builder.get_command_line()} {SYNTAX_ONLY}", str(folder))
