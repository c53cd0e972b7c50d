"""Names the classes that a model scores highest."""

import numpy as np

from ..files.labels import read_labels

SHOWN = 5
# A list that has one name too many, and starts with one of these, is read without it.
SPARE_FIRST_NAMES = {"background", "dummy", "label", "labels", "name", "names", "class", "classes"}


class Labels:
    def __init__(self, path: str) -> None:
        self._path = path
        self._names = read_labels(path)

    def top(self, scores: object) -> list[str]:
        """A line for each item of the batch, such as `tabby (61%); lynx (20%)`. Names often hold commas."""
        rows = _as_rows(scores)
        names, lines = self._names_of(rows.shape[1]), []
        for row, shares in zip(rows, _probabilities(rows), strict=True):
            best = np.argsort(-row, kind="stable")[:SHOWN]
            shown = [names[at] if shares is None else f"{names[at]} ({shares[at]:.0%})" for at in best]
            lines.append("; ".join(shown))
        return lines

    def _names_of(self, classes: int) -> list[str]:
        names = self._names
        if len(names) == classes + 1 and names[0].strip("_").lower() in SPARE_FIRST_NAMES:
            return names[1:]
        if len(names) != classes:
            raise ValueError(
                f"{self._path} has {len(names):,} labels, but the model scores {classes:,} classes"
            )
        return names


def _as_rows(scores: object) -> np.ndarray:
    if not (isinstance(scores, np.ndarray) and scores.dtype.kind in "iuf"):
        raise ValueError("--labels needs a model whose first output is an array of scores")
    rows = np.atleast_2d(scores)
    if sum(size != 1 for size in rows.shape[1:]) > 1:
        raise ValueError(
            f"--labels needs one score for each class, but the first output has the shape {scores.shape}"
        )
    return rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).astype(np.result_type(rows, np.int16))


def _probabilities(rows: np.ndarray) -> list[np.ndarray | None]:
    """Scores from 0 to 1 are taken as probabilities, and other floats as logits. Integers give none."""
    if rows.dtype.kind != "f":
        return [None] * len(rows)
    if ((rows >= 0) & (rows <= 1)).all():
        return list(rows)
    powers = np.exp(rows - rows.max(1, keepdims=True))
    return list(powers / powers.sum(1, keepdims=True))
