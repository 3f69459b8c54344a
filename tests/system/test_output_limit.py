import contextlib
import os
import subprocess
import sys
import tracemalloc

from graphmin_widget.system.output_limit import OutputPipe

FLOOD = "print('first'); [print('flood' * 1000) for _ in range(2000)]; print('last')"


def test_a_flood_keeps_its_two_ends_and_is_never_held_whole():
    with contextlib.closing(OutputPipe(kept=100)) as pipe:
        tracemalloc.start()
        subprocess.run([sys.executable, "-S", "-c", FLOOD], stdout=pipe.descriptor, check=True)
        printed, peak = pipe.take(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert printed.startswith(b"first\nflood") and printed.endswith(b"flood\nlast\n")
    assert len(printed) == 200
    assert peak < 5_000_000  # of 10 MB printed


def test_each_take_returns_only_new_output_while_the_writer_stays_open():
    with contextlib.closing(OutputPipe()) as pipe:
        for text in (b"one", b"", b"two"):
            os.write(pipe.descriptor, text)
            assert pipe.take() == text
