"""Rendering in a child process, since vl-convert can abort the process that calls it."""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from csbench.report import renderer_main

_COMMAND = [sys.executable, "-P", renderer_main.__file__]
_TIMEOUT = 120  # seconds, where a figure takes about one
_LONGEST_REASON = 200


class Job(NamedTuple):
    """A Vega-Lite definition as JSON, and the kinds of file that are wanted."""

    spec: str | None
    endings: Sequence[str]


BUNDLE = Job(None, ["js"])
"""The script that draws figures in a browser."""


@dataclass(frozen=True)
class Rendered:
    """A job's files by their endings, or why there are none."""

    files: dict[str, bytes] = field(default_factory=dict)
    error: str = ""


def render(jobs: Sequence[Job]) -> list[Rendered]:
    """One child does all the jobs. If it dies, that job fails, and a new child does the rest."""
    done: list[Rendered] = []
    while len(done) < len(jobs):
        done += _render_until_death(jobs[len(done) :])
    return done


def _render_until_death(jobs: Sequence[Job]) -> list[Rendered]:
    path = [os.fspath(each) for each in sys.path]  # so that it finds the same vl-convert
    request = json.dumps({"path": path, "jobs": jobs}).encode()
    try:
        child = subprocess.run(_COMMAND, input=request, capture_output=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired as late:
        # A job is blamed only if it had the whole time to itself.
        return _answers(late.stdout or b"") or [Rendered(error=f"it took over {_TIMEOUT:g} s")]
    except OSError as error:
        return [Rendered(error=f"the renderer could not start ({error.strerror})")]
    done = _answers(child.stdout)
    if len(done) < len(jobs):
        done.append(Rendered(error=_cause_of_death(child.returncode, child.stderr)))
    return done


def _answers(printed: bytes) -> list[Rendered]:
    *whole_lines, _ = printed.split(b"\n")
    answers = []
    for line in whole_lines:
        if line.startswith(renderer_main.MARK):
            answer = json.loads(line.removeprefix(renderer_main.MARK))
            files = {key: base64.b64decode(text) for key, text in answer.get("files", {}).items()}
            answers.append(Rendered(files, brief(answer.get("error", ""))))
    return answers


def _cause_of_death(status: int, printed: bytes) -> str:
    how = f"signal {-status}" if status < 0 else f"status {status}"
    cause = f"the renderer ended with {how}"
    if last_words := brief(printed.decode(errors="replace")):
        cause += f" ({last_words})"
    if _address_space_is_limited():
        cause += ". It reserves much address space, which `ulimit -v` limits here"
    return cause


def _address_space_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def brief(message: str) -> str:
    """The start of a message on one line, without the indented lines of a stack trace."""
    lines = [line.strip("#= ") for line in message.splitlines() if not line.startswith(" ")]
    text = " ".join(filter(None, lines)).rstrip(".")
    return text if len(text) <= _LONGEST_REASON else text[:_LONGEST_REASON] + "…"
