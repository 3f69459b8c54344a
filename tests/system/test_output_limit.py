import mmap
import os
import tempfile
import time

import pytest

from graphmin_widget.system import output_limit


def wait_until_small(descriptor):
    deadline = time.monotonic() + 30
    while os.fstat(descriptor).st_blocks * 512 > 3 << 20:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("has_holes", [True, False])
def test_a_flood_leaves_its_two_ends_and_little_on_disk(has_holes, monkeypatch):
    if not has_holes:
        monkeypatch.delattr(mmap, "MADV_REMOVE", raising=False)
    with tempfile.TemporaryFile("a+b") as file:
        # Written first: without holes, what is printed during a trim may be lost.
        os.write(file.fileno(), b"first\n" + b"flood\n" * 1_000_000)
        with output_limit.drained(file.fileno()) as printed:
            wait_until_small(file.fileno())
            os.write(file.fileno(), b"last\n")
    assert printed.startswith(b"first\nflood\n")
    assert printed.endswith(b"flood\n" * 1000 + b"last\n")
    assert len(printed) <= 1 << 20
    assert b"\0" not in printed
