"""Intercepting what code in this process does. A hook cannot be taken out again."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

Handler = Callable[..., None]


class Hooks:
    """Handlers are called while `is_active`, and not for what a handler does itself."""

    def __init__(self) -> None:
        self.is_active = False
        self._busy = threading.local()
        self._on_import: Handler = lambda _: None

    def _call(self, handler: Handler, *arguments: Any) -> None:
        if self.is_active and not getattr(self._busy, "is_set", False):
            self._busy.is_set = True
            try:
                handler(*arguments)
            finally:
                self._busy.is_set = False

    def on_audit_events(self, handlers: Mapping[str, Handler]) -> None:
        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                self._call(handlers[event], *arguments)

        sys.addaudithook(audit)

    def on_import(self, handler: Handler) -> None:
        """It gets the name of each module that is looked for, found or not."""
        self._on_import = handler
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: Any) -> None:
        self._call(self._on_import, name)

    def before(self, owner: Any, name: str, handler: Handler) -> None:
        """It gets the positional arguments of each call."""
        original = getattr(owner, name)

        def hooked(*arguments: Any, **options: Any) -> Any:
            if arguments:
                self._call(handler, *arguments)
            return original(*arguments, **options)

        _replace(owner, name, hooked)

    def after(self, owner: Any, name: str, handler: Handler) -> None:
        """It gets the result of each call."""
        original = getattr(owner, name)

        def hooked(*arguments: Any, **options: Any) -> Any:
            result = original(*arguments, **options)
            self._call(handler, result)
            return result

        _replace(owner, name, hooked)


def _replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """So that it still pickles by its name, and `os` still says what it can do."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = getattr(owner, "__module__", None) or owner.__name__
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if getattr(owner, name) in abilities:
            abilities.add(function)
    setattr(owner, name, function)


def import_from_sources(is_library: Callable[[str], bool], snapshot: Mapping[str, bytes]) -> None:
    """A `.pyc` hides its source from the hooks, and misses a quick edit of the same size."""
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = loader.get_filename(name)
        if is_library(path):
            return cached(loader, name)
        return loader.source_to_code(snapshot.get(path) or loader.get_data(path), path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
