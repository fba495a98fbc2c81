"""Press Ctrl-C during a call."""

import signal
import threading

import pytest

needs_signals = pytest.mark.skipif(
    not hasattr(signal, "pthread_kill"), reason="needs POSIX signals"
)


def assert_ctrl_c_stops(call, *, after):
    """It must raise KeyboardInterrupt, and leave no thread running."""
    before = threading.active_count()
    timer = threading.Timer(after, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    timer.join()
    assert threading.active_count() <= before
