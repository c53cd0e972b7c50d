"""Routes each block of the RTL with nextpnr, on an ECP5. Fails if one on the fabric's clock is too slow."""

import argparse
import sys

from pynq_mmul.flow.blocks import elaborated
from pynq_mmul.flow.route import MIN_MHZ, plan_blocks, route
from pynq_mmul.flow.yosys import source_name
from pynq_mmul.hardware.config import DEFAULT_CONFIG, load_config
from pynq_mmul.hardware.ethernet import ETHERNET_TOP
from pynq_mmul.support.progress import say
from pynq_mmul.support.table import Table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=DEFAULT_CONFIG)
    parser.add_argument("--module", metavar="NAME", help="route only this module and those inside it")
    args = parser.parse_args()

    table = Table("Routed by nextpnr on an ECP5-5G, speed 8", ["Block", "Less", "LUT4s", "MHz"])
    slow = []
    for top, modules in elaborated(load_config(args.config), args.module):
        if top == ETHERNET_TOP and not args.module:  # it runs on the ports' slower clocks
            continue
        for block in plan_blocks(modules, top):
            name = source_name(block.top)
            result = route(modules, block)
            left_out = sorted({source_name(module) for module in block.cut})
            table.add(name, ", ".join(left_out), f"{result.luts:,}", f"{result.mhz:.0f}")
            say(f"{name}: {result.mhz:.0f} MHz, from {result.critical_path}")
            if result.mhz < MIN_MHZ:
                slow.append(name)
    print(table)
    if slow:
        say(f"below {MIN_MHZ} MHz: {', '.join(slow)}")
    return bool(slow)


if __name__ == "__main__":
    sys.exit(main())
