"""Exceptions as the text that a row can hold."""

import traceback

from csbench.runner.identity.sources import PACKAGE_FOLDER

_MESSAGE_LENGTH = 500
_LOG_LENGTH = 6000
_PACKAGE = str(PACKAGE_FOLDER)


def storable(text: str, length: int = _MESSAGE_LENGTH) -> str:
    shortened = text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"
    return shortened.encode(errors="replace").decode()


def explain(error: BaseException) -> tuple[str, str]:
    """A one-line message, and the traceback from where the user's own code begins."""
    report = traceback.TracebackException.from_exception(error)
    own = [frame for frame in report.stack if not frame.filename.startswith((_PACKAGE, "<frozen"))]
    if own or isinstance(error, SyntaxError | ImportError):
        del report.stack[: report.stack.index(own[0]) if own else None]
    message = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    return storable(message), storable("".join(report.format()), _LOG_LENGTH)
