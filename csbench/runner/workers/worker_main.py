"""A worker process, seen from inside: answer calls, and never outlive the parent."""

import faulthandler
import fcntl
import os
import signal
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from csbench.errors import InputError


def _die_with_parent(lifeline: int) -> None:
    """End the whole process group when the parent's end of a pipe closes."""
    if hasattr(fcntl, "F_SETSIG"):  # the kernel then does it, even if C code holds the GIL
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def main(calls: int, lifeline: int) -> None:
    _die_with_parent(lifeline)
    faulthandler.enable(all_threads=False)
    with suppress(OSError):  # if memory runs out, Linux should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(calls, False)
    connection, own_pid = Connection(calls), os.getpid()

    sending = threading.Lock()  # a solver's threads read files too

    def send(kind: str, *values: object) -> None:
        if os.getpid() == own_pid:  # and not a child that a solver forked
            with sending:
                connection.send((kind, values))

    send("compiling", True)  # starting up is not a solver's time either
    from csbench.runner.workers.explaining import explain
    from csbench.runner.workers.session import Session

    send("compiling", False)
    session = Session(partial(send, "read"), partial(send, "aside"))
    session.stopwatch.leave_out_compiling(partial(send, "compiling"))
    while True:
        try:
            function, arguments = connection.recv()
            function = getattr(session, function) if isinstance(function, str) else function
            send("returned", function(*arguments))
        except InputError as error:
            send("refused", str(error))
        except SystemExit as request:  # at once: a solver's threads must not hold the exit up
            os._exit(request.code if isinstance(request.code, int) else int(bool(request.code)))
        except Exception as error:
            send("raised", *explain(error))
