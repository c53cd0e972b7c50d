"""Keeps a killed process's buffers alive until its program has stopped.

Linux frees a process's DMA buffers when the last copy of its handle on XRT's driver closes, although the
sequencer may still be writing to them. So a small shell, the keeper, holds copies of those handles, and waits
for a pipe to close. If the process was then running a program, the keeper runs `stop_orphan` before it ends.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import MutableSequence
from contextlib import suppress
from functools import cache

from ...errors import DeviceError
from ...support.paths import PACKAGE
from . import fpga_manager
from .shared_word import WORD_BYTES, shared_word

XRT_DEVICES = "/dev/dri/"
STOP_COMMAND = [sys.executable, "-m", f"{__package__}.stop_orphan"]

# $0 is the file of the mark. The command, which follows it, gets the mark as its input.
_KEEPER = f'read _; cmp -s -n {WORD_BYTES} "$0" /dev/zero || exec "$@" < "$0"'


@cache
def running_mark() -> MutableSequence[int]:
    """The word that this process shares with its keeper, which the first call starts."""
    try:
        with tempfile.TemporaryFile(dir=fpga_manager.RUN_FOLDER) as mark_file:
            mark = shared_word(mark_file.fileno())
            _start_keeper(mark_file.fileno(), _files_open_under(XRT_DEVICES))
            return mark
    except (OSError, subprocess.CalledProcessError) as error:
        raise DeviceError(f"cannot start the process that guards the DMA buffers ({error})") from error


def _start_keeper(mark_file: int, handles: list[int]) -> None:
    keepers_end, _ = os.pipe()  # the other end stays open for as long as this process, or a fork of it, lives
    try:
        # `setsid --fork` leaves the keeper to init, so that os.wait() here never sees it.
        subprocess.run(
            ["setsid", "--fork", "sh", "-c", _KEEPER, f"/proc/self/fd/{mark_file}", *STOP_COMMAND],
            stdin=keepers_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[mark_file, *handles],
            cwd=PACKAGE.parent,
            start_new_session=True,  # so that a signal to our process group spares it
            check=True,
        )
    finally:
        os.close(keepers_end)


def _files_open_under(folder: str) -> list[int]:
    handles = []
    for name in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):  # the listing's own handle has closed
            if os.readlink(f"/proc/self/fd/{name}").startswith(folder):
                handles.append(int(name))
    return handles
