"""Prints Yosys's area, logic depth and fan-out for each configuration. Fails if one does not fit its chip."""

import argparse
import json
import sys
from dataclasses import asdict, astuple

from pynq_mmul.flow.area import RECORD, RESOURCE_NAMES, budget, excesses, measure, netlist_area, source_digest
from pynq_mmul.flow.blocks import elaborated
from pynq_mmul.flow.fanout import fanouts
from pynq_mmul.flow.yosys import source_name, synthesize
from pynq_mmul.hardware.config import Config, config_names, load_config
from pynq_mmul.support.table import Table

COLUMNS = [*RESOURCE_NAMES.values(), "Control sets", "Depth", "Fan-out"]
NETS_SHOWN = 12


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=config_names(), metavar="CONFIG")
    parser.add_argument("--module", metavar="NAME", help="list this module's submodules and widest nets")
    parser.add_argument("--update", action="store_true", help="make these figures the tests' baseline")
    args = parser.parse_args()
    configs = [load_config(name) for name in args.configs]
    if args.module:
        for config in configs:
            print_module(config, args.module)
        return 0

    table, areas, faults = Table("Area of the RTL, estimated by Yosys", ["Configuration", *COLUMNS]), {}, []
    for config in configs:
        area = asdict(measure(config))
        areas[config.name] = area | {"sources": source_digest(config)}
        table.add(config.name, *(f"{figure:,}" for figure in area.values()))
        faults += [f"{config.name} needs {excess}" for excess in excesses(area, budget(config.board))]
    for chip, board in {config.board.chip: config.board for config in configs}.items():
        table.add(f"limit on {chip}", *(f"{limit:,}" for limit in budget(board).values()), "", "", "")
    print(table)
    if faults:
        print(*faults, sep="\n", file=sys.stderr)
    elif args.update:
        RECORD.write_text(json.dumps(json.loads(RECORD.read_bytes()) | areas, indent=2) + "\n")
    return bool(faults)


def print_module(config: Config, module: str) -> None:
    for top, modules in elaborated(config, module):
        netlist = synthesize(modules, top)
        table = Table(
            f"{module} in {config.name}: one of each module, with all inside it", ["Module", *COLUMNS]
        )
        areas = {name: netlist_area(netlist, name) for name in netlist}
        for name in sorted(areas, key=lambda name: -areas[name].luts):
            table.add(source_name(name), *(f"{figure:,}" for figure in astuple(areas[name])))
        nets = Table("Its widest nets", ["Driver", "Pins"])
        for driver, count in fanouts(netlist, top).most_common(NETS_SHOWN):
            nets.add(driver, f"{count:,}")
        print(table, nets, sep="\n\n", end="\n\n")


if __name__ == "__main__":
    sys.exit(main())
