"""Checks that a bitstream is ours before anything is loaded or any register is touched."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...errors import DeviceError
from ...hardware import clocks, design, registers

_REBUILD = "make one with `pynq-mmul build`"


class ClockLimits(NamedTuple):
    """The range of the fabric's clock in which a design works."""

    min_mhz: float  # at which its MMCM, if it has one, still locks
    max_mhz: float  # at which it meets its timing and its power budget
    multiplier: int  # from pl_clk0 to the fabric's clock


@dataclass(frozen=True)
class Handoff:
    """What a .hwh file, Vivado's hardware handoff, says of its design."""

    simulated: bool
    form: str  # of the IP: "hls" or "rtl"
    clock: ClockLimits
    has_ethernet: bool


def check_bitfile(bitfile: Path) -> None:
    """Raises unless the bitstream and its .hwh are there, are ours, and belong together."""
    hwh = bitfile.with_suffix(".hwh")
    if not bitfile.is_file():
        raise DeviceError(f"there is no bitstream at {bitfile}; {_REBUILD}")
    if not hwh.is_file():
        raise DeviceError(f"{hwh} is missing; copy it from the build that made {bitfile.name}")
    check_handoff(hwh)
    sums = bitfile.with_suffix(".sha256")
    if sums.is_file() and digests(sums.read_text(errors="replace")) != digests(checksums(bitfile)):
        raise DeviceError(
            f"{bitfile} and {hwh.name} are not the pair that {sums.name} lists; copy the whole folder again. "
            f"If you built them by hand, delete {sums.name}"
        )


def checksums(bitfile: Path) -> str:
    """The SHA-256 of a bitstream and of its .hwh, as sha256sum lists them."""
    paths = (bitfile, bitfile.with_suffix(".hwh"))
    return "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in paths)


def digests(listing: str) -> list[str]:
    """The checksums in a listing, without the files' names, since a user may rename the files."""
    return [line.split()[0] for line in listing.splitlines() if line.strip()]


def check_handoff(hwh: Path) -> Handoff:
    """Reads a .hwh file, and raises unless it describes a design that this driver can use."""
    try:
        root = ElementTree.parse(hwh).getroot()
    except ElementTree.ParseError as error:
        raise DeviceError(f"{hwh} is damaged ({error}); copy it again") from error
    vlnvs = {module.get("INSTANCE", ""): module.get("VLNV", "") for module in root.iter("MODULE")}
    _require_our_cells(hwh, vlnvs)
    form = _form_of_ip(hwh, vlnvs)
    pl_clk0 = root.find(".//PARAMETER[@NAME='PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ']")
    if pl_clk0 is None or not _has_addresses(root):
        raise DeviceError(f"{hwh} lacks the design's clock or addresses; {_REBUILD}")
    return Handoff(
        simulated=root.find(f"SYSTEMINFO[@NAME='{design.SIMULATED_NAME}']") is not None,
        form=form,
        clock=_clock_limits(root, float(pl_clk0.attrib["VALUE"]), has_mmcm=clocks.CLOCKS_NAME in vlnvs),
        has_ethernet=design.ETHERNET_NAME in vlnvs,
    )


def _require_our_cells(hwh: Path, vlnvs: dict[str, str]) -> None:
    """`vlnvs` has each cell's vendor, library, name and version. Any version will do here."""
    wanted = {
        design.IP: design.IP_VLNV.values(),
        design.DMA: [design.DMA_VLNV],
        design.RESET: [design.RESET_VLNV],
    }
    for cell, allowed in wanted.items():
        if _unversioned(vlnvs.get(cell.name, "")) not in map(_unversioned, allowed):
            raise DeviceError(f"{hwh} is not a pynq_mmul design: it has no {cell.name} block; {_REBUILD}")


def _unversioned(vlnv: str) -> str:
    return vlnv.rpartition(":")[0]


def _form_of_ip(hwh: Path, vlnvs: dict[str, str]) -> str:
    found = vlnvs[design.IP.name]
    for form, vlnv in design.IP_VLNV.items():
        # The RTL's name has no version, but version 1 had no sequencer.
        if vlnv == found and design.SEQUENCER.name in vlnvs:
            return form
    raise DeviceError(
        f"{hwh} holds version {found.rpartition(':')[2]} of the IP, and this driver needs "
        f"version {registers.VERSION}; build it again with `pynq-mmul build`"
    )


def _has_addresses(root: Element) -> bool:
    mapped = {memory.get("INSTANCE") for memory in root.iter("MEMRANGE")}
    return all(cell.name in mapped for cell in (design.IP, design.DMA, design.RESET, design.SEQUENCER))


def _clock_limits(root: Element, pl_clk0_mhz: float, has_mmcm: bool) -> ClockLimits:
    multiplier = clocks.MMCM_MULTIPLIER if has_mmcm else 1
    max_mhz = multiplier * pl_clk0_mhz
    lowered = root.find("SYSTEMINFO[@MAX_CLOCK_MHZ]")  # the build leaves it if it had to lower the clock
    if lowered is not None:
        max_mhz = float(lowered.attrib["MAX_CLOCK_MHZ"])
    return ClockLimits(clocks.MIN_LOCKED_MHZ if has_mmcm else 0, max_mhz, multiplier)
