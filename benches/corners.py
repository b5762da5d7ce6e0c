"""Drains each shape of input at a usual size and at ten times that, and checks the answers."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from deltalake import DeltaTable
from harness import Figures, count_letters, drain, kafka, print_table, verify
from shapes import BLOCK_BYTES, SHAPES

TIMES = (3, 30)


def measure(name: str, brokers: str, folder: Path) -> tuple[list[Figures], int]:
    shape, found = SHAPES[name], []
    lines, truth = shape.block()
    for times in TIMES:
        shape.fill(brokers, topic := f"{name}-x{times}", lines, times)
        os.sync()
        found.append(drain(shape.write(folder, brokers, topic)))
        letters = count_letters(brokers, f"{topic}.dead")
        verify(DeltaTable(folder / topic), "n", letters, {key: times * value for key, value in truth.items()})
        shutil.rmtree(folder / topic)
        print(f"{topic}: {found[-1]}", file=sys.stderr)
    return found, len(lines) * TIMES[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SHAPE", help=f"any of {', '.join(SHAPES)} (default: all)")
    names = dict.fromkeys(["plain", *(parser.parse_args().names or SHAPES)])
    with kafka() as (brokers, folder):
        results = {name: measure(name, brokers, folder) for name in names}
    plain = results["plain"][0][-1].seconds
    rows = [
        [
            SHAPES[name].title,
            f"{small.seconds:.1f}, {large.seconds:.1f}",
            f"{plain / large.seconds:.0%}",
            f"{records / large.seconds:,.0f}",
            f"{large.cpu_seconds / large.seconds:.1f}",
            f"{small.peak_mib}, {large.peak_mib}",
        ]
        for name, ((small, large), records) in results.items()
    ]
    sizes = " and ".join(f"{times * BLOCK_BYTES // 10**6}" for times in TIMES)
    print_table(["Shape", f"Seconds for {sizes} MB", "Bytes a second", "Records a second", "Cores", "Peak MiB"], rows)


if __name__ == "__main__":
    main()
