"""`pynq-mmul run` on photographs: each goes through the model alone, and a bad one loses no other result."""

import csv
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from ..errors import describe
from ..operations.run import duration
from ..support.progress import Progress, say
from .matrix_files import STANDARD_OUTPUT
from .top_classes import Labels

if TYPE_CHECKING:
    from ..operations.model import Model


@dataclass(frozen=True)
class Streamed:
    """What came of running some photographs."""

    outputs: dict[str, np.ndarray]  # those that go to files, with a row for each photograph that was run
    done: int
    failed: int
    seconds: float

    def __str__(self) -> str:
        total = self.done + self.failed
        failures = f"; {self.failed:,} of {total:,} photographs could not be read" if self.failed else ""
        return f"read and ran {self.done:,} in {duration(self.seconds)}{failures}"


def run_photographs(
    model: "Model",
    photographs: Sequence[str],
    paths: Mapping[str, str],
    labels: Labels | None,
    stdout: TextIO,
) -> Streamed:
    """Prints a line for each photograph as its result comes. `paths` says where each output goes."""
    printed = next((name for name, path in paths.items() if path in STANDARD_OUTPUT), None)
    rows: dict[str, list[Any]] = {name: [] for name in paths if name != printed}
    done, started = 0, time.perf_counter()
    with Progress("running", len(photographs), "photograph") as progress:
        for photograph, outputs in _results(model, photographs, progress):
            for name, earlier in rows.items():
                earlier.append(_shaped_alike(outputs[name], earlier, f"{photograph}: the output {name!r}"))
            progress.clear()
            if labels:
                print(f"{photograph}: {labels.top(outputs[model.outputs[0]])[0]}", file=stdout)
            elif printed:
                values = map(str, np.ravel(outputs[printed]))
                csv.writer(stdout, lineterminator="\n").writerow([photograph, *values])
            else:
                print(photograph, file=stdout)
            stdout.flush()
            done += 1
    kept = {name: _joined(results) for name, results in rows.items() if results}
    return Streamed(kept, done, len(photographs) - done, time.perf_counter() - started)


def _results(
    model: "Model", photographs: Sequence[str], progress: Progress
) -> Iterator[tuple[str, dict[str, Any]]]:
    batch = model.camera.batch
    under_way = deque[str]()

    def feeds() -> Iterator[dict[str, np.ndarray]]:
        for photograph in photographs:
            try:
                feed = model.prepare(photograph)
            except (OSError, ValueError) as error:
                say(f"error: {describe(error)}")
            else:
                under_way.append(photograph)
                yield feed
            progress.advance()

    with closing(model.stream(feeds())) as stream:
        for outputs in stream:
            firsts = (_first_of_batch(output, batch) for output in outputs)
            yield under_way.popleft(), dict(zip(model.outputs, firsts, strict=True))


def _first_of_batch(output: Any, batch: int) -> Any:
    return output[:1] if batch > 1 and np.shape(output)[:1] == (batch,) else output


def _shaped_alike(output: Any, earlier: list[Any], what: str) -> Any:
    if earlier and np.shape(output) != np.shape(earlier[0]):
        raise ValueError(
            f"{what} has the shape {np.shape(output)}, but had {np.shape(earlier[0])} before, "
            "so one file cannot hold them all; leave out -o, or run one photograph at a time"
        )
    return output


def _joined(results: list[Any]) -> np.ndarray:
    has_batch_axis = np.shape(results[0])[:1] == (1,)
    return np.concatenate(results) if has_batch_axis else np.stack(results)
