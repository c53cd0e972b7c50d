"""Native builds, cached by content and safe against two processes starting at once."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import filelock
import platformdirs

from ..errors import DeviceError
from .progress import Progress, say

KEY_DIGITS = 24
LOCK_SECONDS = 1800
LOG_LINES_SHOWN = 30


def cache_folder() -> Path:
    return Path(os.environ.get("PYNQ_MMUL_CACHE") or platformdirs.user_cache_dir("pynq_mmul")).absolute()


def cached_build(
    task: str, product: str, inputs: Iterable[Path | str], build: Callable[[Path], None]
) -> Path:
    """Returns the file `product`, which `build(folder)` makes in an empty folder unless it is cached.

    `inputs` is all that the product depends on: a Path counts by its content, a str as it stands.
    A damaged product is built again.
    """
    target = cache_folder() / _key(inputs) / product
    if _is_whole(target):
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _take_lock(task, target.with_name("lock")):
            if not _is_whole(target):  # unless the process that held the lock has made it
                _build_into(target, task, build)
    except OSError as error:
        raise DeviceError(
            f"cannot use the build cache {cache_folder()} ({error}); "
            "set PYNQ_MMUL_CACHE to a folder that you can write to"
        ) from error
    return target


def _key(inputs: Iterable[Path | str]) -> str:
    key = hashlib.sha256(platform.machine().encode())
    for item in inputs:
        content = item.read_bytes() if isinstance(item, Path) else item.encode()
        key.update(hashlib.sha256(content).digest())
    return key.hexdigest()[:KEY_DIGITS]


def _take_lock(task: str, path: Path) -> AbstractContextManager[object]:
    """Waits for the lock, and returns a context whose end releases it."""
    lock = filelock.FileLock(path)
    try:
        return lock.acquire(timeout=1)
    except filelock.Timeout:
        say(f"{task}: waiting for another process that is doing the same")
        return lock.acquire(timeout=LOCK_SECONDS)


def _build_into(target: Path, task: str, build: Callable[[Path], None]) -> None:
    with Progress(task, ticking=True), scratch_folder() as folder:
        build(Path(folder))
        made = Path(folder, target.name)
        if not made.is_file():
            raise DeviceError(f"{task}: the tools reported success, but made no {target.name}")
        # Renamed into place, since another process may have the old file mapped.
        os.replace(shutil.copy(made, target.with_name("draft")), target)
    _seal_of(target).write_bytes(_digest(target))


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        # The children of an interrupted compiler may still be writing there.
        return tempfile.TemporaryDirectory(prefix="pynq_mmul_", ignore_cleanup_errors=True)
    except OSError as error:
        raise DeviceError(f"cannot make a temporary folder ({error}); set TMPDIR") from error


def load_library(path: Path, kind: type[ctypes.CDLL] = ctypes.CDLL, private: bool = False) -> ctypes.CDLL:
    """Loads a shared library. `private` loads a copy, for one that keeps its state in static variables."""
    try:
        if not private:
            return kind(str(path))
        with scratch_folder() as folder:
            return kind(shutil.copy(path, folder))
    except OSError as error:
        raise DeviceError(
            f"cannot load {path.name} ({error}); TMPDIR and PYNQ_MMUL_CACHE must have room and let programs "
            f"run. If it was built on another system, delete {path.parent}"
        ) from error


def find_program(name: str, how_to_get: str, variable: str | None = None) -> list[str]:
    """The command for a tool on PATH; an environment variable such as CXX may name another."""
    chosen = os.environ.get(variable, "") if variable else ""
    command = shlex.split(chosen.replace(os.sep, "/")) or [name]  # Windows' backslashes are no escapes
    found = shutil.which(command[0])
    if found is None:
        raise DeviceError(f"{command[0]} was not found: {how_to_get}")
    return [found, *command[1:]]


def run_tool(command: Sequence[str | Path], folder: Path) -> str:
    """Runs a compiler or the like and returns what it printed. A failure shows the end of that."""
    try:
        done = subprocess.run(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except OSError as error:
        raise DeviceError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        log = "\n".join(done.stdout.splitlines()[-LOG_LINES_SHOWN:])
        raise DeviceError(f"{Path(command[0]).name} failed with status {done.returncode}:\n{log}")
    return done.stdout


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _seal_of(target: Path) -> Path:
    """The file that holds a product's digest. It is written last."""
    return target.with_name(f"{target.name}.sha256")


def _is_whole(target: Path) -> bool:
    try:
        return _seal_of(target).read_bytes() == _digest(target)
    except OSError:
        return False
