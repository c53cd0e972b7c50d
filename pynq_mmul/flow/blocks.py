"""The SystemVerilog blocks of a configuration, each with its sources."""

from ..hardware.config import Config
from ..hardware.ethernet import ETHERNET_TOP, ethernet_sources
from ..hardware.sources import RTL_TOP, SEQUENCER_TOP, Sources, ip_sources, rtl_sources, sequencer_sources
from .yosys import elaborate, source_name, subtree

NETWORK_TOP = "mmul_net"


def rtl_blocks(config: Config, form: str = "rtl") -> dict[str, Sources]:
    """By the name of each top module. With the "hls" form, the IP is not among them."""
    blocks = {SEQUENCER_TOP: sequencer_sources(config)}
    if form == "rtl":
        blocks[RTL_TOP] = ip_sources(config)
    if config.engines.links:
        blocks[NETWORK_TOP] = rtl_sources(config, "common", "net")
        blocks[ETHERNET_TOP] = ethernet_sources()
    return blocks


def elaborated(config: Config, module: str | None = None) -> list[tuple[str, dict[str, str]]]:
    """Each top with the modules under it; or else each form that the configuration gives to `module`."""
    designs = {top: elaborate(top, sources) for top, sources in rtl_blocks(config).items()}
    if module is None:
        return list(designs.items())
    forms: dict[str, dict[str, str]] = {}
    for design in designs.values():
        forms |= {name: subtree(design, name) for name in design if source_name(name) == module}
    if not forms:  # the configuration does not use it, so it gets its default parameters
        forms[module] = elaborate(module, ip_sources(config) | rtl_sources(config, "sequencer", "net"))
    return list(forms.items())
