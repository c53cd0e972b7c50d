"""Context managers that clean up wherever Ctrl-C lands.

Python raises KeyboardInterrupt between any two steps of Python code. If that is late in an `__enter__` or
early in an `__exit__`, a `with` statement never cleans up, and a lock stays held. What does hold is that the
statement fetches `__exit__` before it enters, and drops it when it ends, however it ends. So a weak
reference to the fetched `__exit__` tells when to finish the work.
"""

import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")


class AlwaysCalled:
    """Decorates an `__exit__`, which is then also called if it, or `__enter__`, was cut short.

    So it must be harmless to call twice, and after any part of `__enter__`.
    """

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, context: Any, _class: Any = None) -> Callable[..., None]:
        method = self._method
        if context is None:  # as `ExitStack` asks for it
            return method

        watcher: object

        def leave(*error: Any) -> None:
            nonlocal watcher
            method(context, *error)
            watcher = None

        fetched = partial(leave)  # a traceback can keep a function alive, but not this wrapper
        watcher = weakref.ref(fetched, lambda _: method(context, KeyboardInterrupt, None, None))
        return fetched


class _GeneratorContext:
    def __init__(self, generator: Generator[None, None, None]) -> None:
        self._generator = generator

    def __enter__(self) -> None:
        next(self._generator)

    @AlwaysCalled
    def __exit__(self, error_type: Any, *_: object) -> None:
        if error_type is None:
            next(self._generator, None)
        else:
            self._generator.close()


def interrupt_safe_context(
    function: Callable[Arguments, Generator[None, None, None]],
) -> Callable[Arguments, AbstractContextManager[None]]:
    """Like `contextlib.contextmanager`, but the generator sees any error in the block as GeneratorExit."""

    @wraps(function)
    def make_context(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Any:
        return _GeneratorContext(function(*arguments, **keywords))

    return make_context
