"""Prints an exception as Python would, without the frames that ran the user's code."""

import traceback


def print_from(filename: str, error: BaseException) -> None:
    """The traceback starts at its first frame in `filename`."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != filename:
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)
