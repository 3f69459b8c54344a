"""Has Linux keep this process, and all that it starts, from changing anything outside some folders.

Landlock guards files, signals and local sockets. A seccomp filter guards what Landlock does not:
the network, and a file's mode, owner and times. This module imports no torch.
"""

import contextlib
import ctypes
import errno
import functools
import os
import platform
import re
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

REFUSAL = re.compile(
    r"Permission denied|PermissionError|\[Errno 13\]|readonly database|cannot be opened"
)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
# By the version of Landlock that brought them: write, make and remove; move; truncate; connect.
_FILE_RIGHTS = {1: _WRITE_FILE | 0x1FF0, 2: 1 << 13, 3: _TRUNCATE, 9: 1 << 16}
_SCOPES = {6: 0b11}  # abstract sockets and signals
_ALL_THREADS = {8: 1 << 3}
_DEVICES = ("null", "zero", "full", "nvidia*", "kfd", "dri", "dxg", "accel")

# The numbers of system calls, on x86-64 and on 64-bit Arm.
_MACHINES = ("x86_64", "aarch64")
_SECCOMP, _SOCKET, _UTIMENSAT, _TRUNCATE_BY_PATH = (317, 277), (41, 198), (280, 88), (76, 45)
_IO_URING = 425
# chmod, chown, utime and setxattr. They seem to succeed, since linkers and `copy2` need that.
_IGNORED = (
    (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 452, 463, 466),
    (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 452, 463, 466),
)
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_AF_UNIX, _AF_NETLINK = 1, 16
_NO_NEW_PRIVILEGES = 38

_rulesets: list[int] = []


@functools.cache
def _version() -> int:
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        return 0
    return max(ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, 1), 0)


def is_possible() -> bool:
    return _version() > 0


def is_in_force() -> bool:
    return bool(_rulesets)


def confine(writable: Iterable[Path]) -> None:
    """It cannot be undone. Everything stays readable."""
    rights = _known(_FILE_RIGHTS)
    attributes = struct.pack("QQQ", rights, 0, _known(_SCOPES))
    ruleset = _call(_CREATE_RULESET, attributes, len(attributes), 0)
    # Data loaders share tensors through /dev/shm, and CUDA names its threads through /proc.
    rules = dict.fromkeys([*writable, Path("/dev/shm")], rights)
    devices = (path for pattern in _DEVICES for path in Path("/dev").glob(pattern))
    rules |= dict.fromkeys([*devices, Path("/proc/self")], rights & (_WRITE_FILE | _TRUNCATE))
    for path, allowed in rules.items():
        with contextlib.suppress(FileNotFoundError):
            opened = os.open(path, os.O_PATH)
            _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, opened), 0)
            os.close(opened)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, _known(_ALL_THREADS))
    os.close(ruleset)
    _rulesets.append(ruleset)
    machine = _MACHINES.index(platform.machine())
    code = b"".join(struct.pack("HBBI", *line) for line in _filter(machine))
    held = ctypes.create_string_buffer(code)
    _call(_SECCOMP[machine], 1, 1, struct.pack("HP", len(code) // 8, ctypes.addressof(held)))


def command(writable: Iterable[Path], words: list[str]) -> list[str]:
    """A command that confines itself, and then becomes `words`."""
    return [sys.executable, "-I", "-S", __file__, *map(str, writable), "--", *words]


def _filter(machine: int) -> list[tuple[int, int, int, int]]:
    """Each line has an operation, how far to jump if it holds and if not, and a number."""

    def fail(number: int) -> tuple[int, int, int, int]:
        return _RETURN, 0, 0, _FAIL_WITH | number

    def argument(index: int) -> tuple[int, int, int, int]:
        return _LOAD, 0, 0, 16 + 8 * index

    allow = _RETURN, 0, 0, _ALLOW
    local = [(_IF_EQUAL, 2, 0, _AF_UNIX), (_IF_EQUAL, 1, 0, _AF_NETLINK)]
    # `Path.touch` creates its file only if setting the time of that path to now has failed.
    touch = [argument(1), (_IF_EQUAL, 3, 0, 0), argument(2), (_IF_EQUAL, 0, 1, 0)]
    cases = {
        _SOCKET[machine]: [argument(0), *local, fail(errno.EACCES), allow],
        _UTIMENSAT[machine]: [*touch, fail(errno.EACCES), fail(0)],
        _IO_URING: [fail(errno.ENOSYS)],
        **{number: [fail(0)] for number in _IGNORED[machine]},
    }
    if not _known(_FILE_RIGHTS) & _TRUNCATE:
        cases[_TRUNCATE_BY_PATH[machine]] = [fail(errno.EACCES)]
    lines = [(_LOAD, 0, 0, 0)]
    for number, body in cases.items():
        lines += [(_IF_EQUAL, 0, len(body), number), *body]
    return [*lines, allow]


def _known(flags: dict[int, int]) -> int:
    return sum(bits for since, bits in flags.items() if since <= _version())


def _call(*arguments: int | bytes) -> int:
    typed = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*typed)) < 0:
        raise OSError(ctypes.get_errno(), "The process could not be confined")
    return result


if __name__ == "__main__":
    end = sys.argv.index("--")
    confine(map(Path, sys.argv[1:end]))
    os.execv(sys.argv[end + 1], sys.argv[end + 1 :])
