"""What the ring suites share: their settings, and the drawing of their curves."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from ..files.replace import replacing
from ..support.progress import say
from . import Settings

RING_CONFIG = "kr260"


def ring_config(settings: Settings, suite: str) -> str:
    """Checks the settings before any long simulation starts."""
    if settings.device not in (None, "rtl"):
        raise ValueError(
            f"the {suite} suite counts the cycles of simulated rtl boards, not of {settings.device}"
        )
    if settings.plot_folder is not None:
        if find_spec("matplotlib") is None:
            raise ValueError("--plot needs Matplotlib: pip install matplotlib")
        settings.plot_folder.mkdir(parents=True, exist_ok=True)
    return settings.config or RING_CONFIG


@contextmanager
def two_panels(settings: Settings, name: str, title: str) -> Iterator[Any]:
    """Yields two Matplotlib axes, and then saves them as `name`.png in the plot folder."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, 2)
    yield panels
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.legend(fontsize="small")
    path = settings.plot_folder / f"{name}.png" if settings.plot_folder else f"{name}.png"
    with replacing(path) as stream:
        figure.savefig(stream, format="png")
    say(f"wrote {path}")
