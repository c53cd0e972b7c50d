"""Tells photographs by their names, and finds those in a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

# Pillow may not read the last three. They are listed so that a folder's are named, not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),
)


def is_photograph(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(SUFFIXES)


def expand_folders(paths: Iterable[str | Path], suffixes: tuple[str, ...] = SUFFIXES) -> list[str]:
    """The paths, with each folder replaced by its files of these kinds, at any depth and sorted by name."""
    files = []
    for path in map(str, paths):
        if not os.path.isdir(path):
            files.append(path)
        elif found := sorted(str(file) for file in Path(path).rglob("*") if _is_wanted(file, path, suffixes)):
            files += found
        else:
            raise ValueError(f"{path}: the folder holds no photographs, such as .jpg or .png files")
    return files


def _is_wanted(file: Path, folder: str, suffixes: tuple[str, ...]) -> bool:
    """Hidden files are left out: macOS and Jupyter keep their own beside a user's, under the same suffix."""
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return file.name.lower().endswith(suffixes) and not hidden and not file.is_dir()
