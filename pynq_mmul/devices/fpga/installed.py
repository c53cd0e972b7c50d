"""Finds the overlay folder that the user has copied to the board."""

import os
from pathlib import Path

from ...errors import DeviceError
from ...hardware.config import DEFAULT_CONFIG
from ...hardware.design import OVERLAY_NAME
from ...support.paths import OVERLAYS

KRIA_USER = "ubuntu"


def overlay_places() -> list[Path]:
    """The folders that may hold a configuration's folder, in the order to search them."""
    if named := os.environ.get("PYNQ_MMUL_OVERLAYS"):
        return [Path(named)]
    home = _login_home()
    places = [Path.cwd() / "overlays", Path.cwd(), home / "overlays", home, OVERLAYS]
    return list(dict.fromkeys(place for place in places if place.is_absolute()))


def _login_home() -> Path:
    """PYNQ runs as root, but files arrive in the home of the user who logs in."""
    return Path(os.path.expanduser(f"~{os.environ.get('SUDO_USER', KRIA_USER)}"))


def find_installed(config: str | None) -> Path:
    """The bitstream of `config`. With none named, the default one, or else the only one."""
    places = overlay_places()
    installed: dict[str, Path] = {}
    for place in places:
        for bitfile in place.glob(f"*/{OVERLAY_NAME}.bit"):
            installed.setdefault(bitfile.parent.name, bitfile)
    name = config or (next(iter(installed)) if len(installed) == 1 else DEFAULT_CONFIG)
    if name in installed:
        return installed[name]
    others = ", ".join(sorted(installed))
    only = f" (only {others})" if others else ""
    if installed and not config:
        raise DeviceError(f"several overlays are installed ({others}); choose one with --config or config=")
    raise DeviceError(
        f"there is no {name} bitstream yet{only}. On a computer with "
        f"Vivado, run `pynq-mmul build --config {name}`, and copy the folder overlays/{name} into one of: "
        + ", ".join(map(str, places))
    )
