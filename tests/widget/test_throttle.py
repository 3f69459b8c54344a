import threading

from graphmin_widget.widget.throttle import Throttle


def test_a_burst_of_requests_during_a_call_makes_exactly_one_more_call():
    entered, release = threading.Semaphore(0), threading.Event()
    calls = []

    def action():
        calls.append(None)
        entered.release()
        release.wait()

    throttle = Throttle(action, seconds=0)
    throttle.start()
    throttle.request()
    assert entered.acquire(timeout=60)
    for _ in range(100):
        throttle.request()
    release.set()
    assert entered.acquire(timeout=60)
    throttle.stop()
    assert len(calls) == 2
