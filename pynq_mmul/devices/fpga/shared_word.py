"""A 32-bit word that processes share, and that costs no system call to read or write."""

import mmap
import os
from collections.abc import MutableSequence
from typing import cast

WORD_BYTES = 4


def shared_word(file: int) -> MutableSequence[int]:
    """The one word of an open file, which may then be closed. In a new file it is 0."""
    os.ftruncate(file, WORD_BYTES)
    return cast(MutableSequence[int], memoryview(mmap.mmap(file, WORD_BYTES)).cast("I"))
