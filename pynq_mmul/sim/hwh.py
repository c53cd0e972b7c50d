"""The hardware handoff file of a simulated design: as much of Vivado's .hwh as pynq reads."""

from xml.etree.ElementTree import Element, SubElement, tostring

from ..hardware import clocks, design
from ..hardware.config import Config

_MASTER = "M_AXI_HPM0_FPD"


def simulated_hwh(config: Config, form: str) -> bytes:
    system = Element("EDKSYSTEM", EDWVERSION="1.2")
    SubElement(system, "SYSTEMINFO", ARCH="zynquplus", DEVICE=config.board.chip, NAME=design.SIMULATED_NAME)
    SubElement(system, "EXTERNALPORTS")
    SubElement(system, "EXTERNALINTERFACES")
    modules = SubElement(system, "MODULES")

    processor = _module(modules, "ps", "xilinx.com:ip:zynq_ultra_ps_e:3.5", _processor_settings(config))
    processor.set("IS_PL", "FALSE")
    _interface(processor, _MASTER, "MASTER")
    memory_map = SubElement(processor, "MEMORYMAP")
    for cell, (vlnv, settings) in design.addressed_cells(config, form).items():
        module = _module(modules, cell.name, vlnv, dict(settings))
        _interface(module, cell.interface, "SLAVE")
        _address_range(memory_map, cell, vlnv)
    if clocks.has_mmcm(config):
        _module(modules, clocks.CLOCKS_NAME, design.module_vlnv(clocks.CLOCKS_TOP), {})
    return tostring(system, encoding="utf-8", xml_declaration=True)


def _processor_settings(config: Config) -> dict[str, object]:
    """The processor's parameters: those that Vivado works out for its four clocks, and the design's own."""
    divisor = clocks.pl_clk0_divisor(config)
    settings: dict[str, object] = {}
    for clock in range(4):
        prefix = f"PSU__CRL_APB__PL{clock}_REF_CTRL__"
        settings[f"PSU__FPGA_PL{clock}_ENABLE"] = 0
        settings[f"{prefix}SRCSEL"] = "IOPLL"
        settings[f"{prefix}DIVISOR0"] = divisor
        settings[f"{prefix}DIVISOR1"] = 1
        settings[f"{prefix}FREQMHZ"] = settings[f"{prefix}ACT_FREQMHZ"] = clocks.pl_clk0_mhz(config)
    settings |= design.processor_settings(config)
    for name in [name for name in settings if "WIDTH" in name]:  # pynq sets the ports by their other names
        settings[name.replace("PSU__", "C_").replace("__", "_")] = settings[name]
    return settings


def _address_range(memory_map: Element, cell: design.Cell, vlnv: str) -> None:
    SubElement(
        memory_map,
        "MEMRANGE",
        ADDRESSBLOCK=design.register_segment(vlnv),
        BASENAME="C_BASEADDR",
        BASEVALUE=f"{cell.address:#x}",
        HIGHNAME="C_HIGHADDR",
        HIGHVALUE=f"{cell.address + design.ADDRESS_RANGE - 1:#x}",
        INSTANCE=cell.name,
        IS_DATA="TRUE",
        IS_INSTRUCTION="TRUE",
        MASTERBUSINTERFACE=_MASTER,
        MEMTYPE="REGISTER",
        SLAVEBUSINTERFACE=cell.interface,
    )


def _module(modules: Element, name: str, vlnv: str, settings: dict[str, object]) -> Element:
    kind = vlnv.split(":")[2]
    module = SubElement(modules, "MODULE", INSTANCE=name, FULLNAME=f"/{name}", MODTYPE=kind, VLNV=vlnv)
    parameters = SubElement(module, "PARAMETERS")
    for key, value in settings.items():
        SubElement(parameters, "PARAMETER", NAME=key, VALUE=str(value))
    SubElement(module, "PORTS")
    return module


def _interface(module: Element, name: str, role: str) -> None:
    interface = SubElement(
        SubElement(module, "BUSINTERFACES"),
        "BUSINTERFACE",
        BUSNAME="__NOC__",
        NAME=name,
        TYPE=role,
        VLNV="xilinx.com:interface:aximm:1.0",
    )
    SubElement(interface, "PORTMAPS")
