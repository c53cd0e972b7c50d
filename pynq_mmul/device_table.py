"""The one table that names, finds and opens every device."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from .devices.board_model import possible_boards
from .errors import DeviceError
from .hardware.config import DEFAULT_CONFIG, load_config
from .operations.accelerator import Accelerator


@dataclass(frozen=True)
class Status:
    """Whether a device can run here."""

    name: str
    description: str
    problem: str | None = None  # why it cannot run, and what to do about that


@dataclass(frozen=True)
class Device:
    """One kind of device, and how to open it.

    This class is for a device on the host. Its `module`, in `devices/`, has `open_backend(selector)`, and is
    imported on first use.
    """

    name: str
    description: str
    module: str = ""
    selectors: tuple[str, ...] = ()  # what may follow a colon in the name

    is_board = False
    simulated = False

    def open(self, selector: str, config: str | None, link: str | None) -> Accelerator:
        return Accelerator(self._import().open_backend(selector))

    def instances(self) -> list[str]:
        """The name of each such device on this machine."""
        return [self.name]

    def statuses(self, config: str | None) -> Iterator[Status]:
        """One for each of `instances`."""
        try:
            status = Status(self.name, self.check(config) or self.description)
        except (DeviceError, ValueError) as error:
            status = Status(self.name, self.description, problem=str(error))
        yield status

    def check(self, config: str | None) -> str | None:
        """Raises if the device cannot run. It may return a fuller description."""
        with open_device(self.name) as device:
            return device.description

    def _import(self) -> ModuleType:
        return import_module(f".devices.{self.module}", __package__)


class _OpenCL(Device):
    """A machine may have any number of these."""

    def instances(self) -> list[str]:
        """With no device it is plain `opencl`, which says why when it is opened."""
        try:
            self._import().require_pyopencl()
            count = len(import_module(".discovery", self._import().__name__).all_devices())
        except DeviceError:
            count = 0
        return [f"{self.name}:{index}" for index in range(count)] or [self.name]

    def statuses(self, config: str | None) -> Iterator[Status]:
        from .devices.opencl import probe

        return (Status(*fields) for fields in probe.statuses())


class _Board(Device):
    """The real FPGA, through pynq."""

    is_board = True

    def open(self, selector: str, config: str | None, link: str | None) -> Accelerator:
        return self._import().MMulOverlay(config=config)

    def check(self, config: str | None) -> None:
        self._import()
        from .devices.fpga.bitfile import check_bitfile
        from .devices.fpga.kria import RealKria

        check_bitfile(RealKria().find_bitfile(config))

    def _import(self) -> ModuleType:
        try:
            return import_module(".overlay", __package__)
        except ImportError as error:
            raise DeviceError(
                f"the {self.name} device needs the pynq package, which runs on Linux with Python 3.10 to "
                f"3.12 ({error}). On a Kria, first run: source /etc/profile.d/pynq_venv.sh. On Windows use "
                "WSL, and on macOS a Linux virtual machine; or choose the opencl, c or numpy device"
            ) from error


class _SimulatedBoard(_Board):
    """A simulated Kria, through pynq. Its name is the form of the IP that it holds."""

    simulated = True

    def open(self, selector: str, config: str | None, link: str | None) -> Accelerator:
        overlay = self._import().MMulOverlay
        from .sim.board import SimulatedKria
        from .sim.links import LinkedKria

        chosen = load_config(config or DEFAULT_CONFIG)
        if link is not None and chosen.engines.links:
            return overlay(device=LinkedKria(self.name, chosen, link))
        return overlay(device=SimulatedKria(self.name, chosen))

    def check(self, config: str | None) -> None:
        self._import()
        from .sim.board import require_tools

        require_tools(self.name)


# In the order that `compare` runs them. BLAS's threads spin after their work, so nothing that is timed
# on several cores comes right after `numpy`.
DEVICES = {
    device.name: device
    for device in (
        Device("c", "plain C", "plain_c"),
        _OpenCL("opencl", "OpenCL", "opencl", selectors=("gpu", "cpu", "N")),
        _Board("fpga", "the bitstream on a Kria"),
        Device("numpy", "NumPy", "blas"),
        _SimulatedBoard("hls", "the HLS C++ on a simulated board"),
        _SimulatedBoard("rtl", "the RTL, cycle-accurate, on a simulated board"),
    )
}


def default_device() -> str:
    """`fpga` on a Kria and `hls` elsewhere."""
    return "fpga" if possible_boards() else "hls"


def device_names() -> list[str]:
    """Every way to name a device, for help and error messages."""
    return [*DEVICES, *(f"{d.name}:{selector}" for d in DEVICES.values() for selector in d.selectors)]


def find_device(name: str | None) -> Device:
    """The entry for a name such as "opencl:gpu". None is the default device."""
    if name is None:
        return DEVICES[default_device()]
    if not isinstance(name, str):
        raise TypeError(f"a device is named by a string, such as 'hls', not by {name!r}")
    family, _, selector = name.partition(":")
    if family not in DEVICES or (selector and not DEVICES[family].selectors):
        raise ValueError(f"unknown device {name!r}; choose one of {', '.join(device_names())}")
    return DEVICES[family]


def open_device(name: str | None, config: str | None = None, link: str | None = None) -> Accelerator:
    """With `link`, "1g" or "10g", a simulated board also gets the ports that its configuration has."""
    device = find_device(name)
    if config is not None:
        load_config(config)
    _, _, selector = (name or "").partition(":")
    return device.open(selector, config, link)


def survey(config: str | None = None) -> Iterator[Status]:
    """Opens every host device, which compiles its kernels. It loads no bitstream and builds no simulator."""
    for device in DEVICES.values():
        yield from device.statuses(config)
