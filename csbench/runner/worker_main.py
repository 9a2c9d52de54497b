"""A worker process, seen from inside: answer calls, and never outlive the parent."""

import faulthandler
import fcntl
import os
import signal
import threading
from contextlib import suppress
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

    def report_compiling(started: bool) -> None:
        if os.getpid() == own_pid:  # and not a child that a solver forked
            connection.send(("compiling", started))

    report_compiling(True)  # starting up is not a solver's time either
    from csbench.runner import compiling
    from csbench.runner.session import Session, explain

    report_compiling(False)
    compiling.watch(report_compiling)
    session = Session()
    while True:
        try:
            function, arguments = connection.recv()
            function = getattr(session, function) if isinstance(function, str) else function
            connection.send(("returned", function(*arguments)))
        except InputError as error:
            connection.send(("refused", str(error)))
        except SystemExit as request:  # at once: a solver's threads must not hold the exit up
            os._exit(request.code if isinstance(request.code, int) else int(bool(request.code)))
        except Exception as error:
            connection.send(("raised", explain(error)))
