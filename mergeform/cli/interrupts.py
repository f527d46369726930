"""What Ctrl-C, SIGTERM and a closed terminal do."""

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import FrameType

_STOPPING = (
    b"\nInterrupt received. Nothing new will start; waiting for calls in flight and saving their results.\n"
    b"Interrupt again to exit at once.\n"
)
_EXITING = b"\nTwo interrupts received. Exiting at once; the next run will pick up from the journal.\n"
_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def _handled(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    wanted = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    previous = {
        number: signal.signal(number, handler)
        for number in wanted
        if on_main_thread and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


def abruptly() -> AbstractContextManager[None]:
    """Signals raise KeyboardInterrupt. For prompts and waits, where there is only a lock to release."""
    return _handled(signal.default_int_handler)


def gracefully(
    stop: threading.Event, rescue: Callable[[], str] | None = None
) -> AbstractContextManager[None]:
    """The first signal sets `stop`, and the second ends the process.

    `rescue` saves what no journal holds, and returns what to say about it.
    """
    received = False

    # This may run while the same thread holds the lock of a stream or of `stop`, so it takes neither.
    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal received
        # A closing terminal may send its signal twice, and nobody is there to be impatient.
        if received and signal.Signals(number).name != "SIGHUP":
            words = (
                f"\nTwo interrupts received. Exiting at once.\n{rescue()}".encode() if rescue else _EXITING
            )
            _tell(words + (_SHOW_CURSOR if os.isatty(2) else b""))
            os._exit(1)
        received = True
        _thread.start_new_thread(stop.set, ())
        _tell(_STOPPING)

    return _handled(handle)


def _tell(message: bytes) -> None:
    with suppress(OSError):
        os.write(2, message)
