"""Draws time against size: python3 chart.py OUT.svg TITLE=LOG...

Each log is the output of `bench --suite sizes` on one device.
"""

import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = ["torch", "jax", "cupy", "numpy", "cub"]
COLOURS = ["#d95f02", "#7570b3", "#66a61e", "#e7298a", "#a6761d"]
STYLES = {"ours": ("#0b5cad", "-", 2.5), "floor": ("#555555", "--", 1.2)} | {
    peer: (colour, "-", 1.2) for peer, colour in zip(PEERS, COLOURS, strict=True)
}


def read(log: Path, op: str) -> dict[str, dict[int, float]]:
    """Each contestant's microseconds, by the number of elements."""
    times: dict[str, dict[int, float]] = defaultdict(dict)
    for cells in (line.split("\t") for line in log.read_text().splitlines()):
        if len(cells) > 2 and cells[0] == op and cells[1].isdigit():
            for who, _, time in (cell.partition("=") for cell in cells[2:]):
                times[who][int(cells[1])] = float(time)
    return times


def main(output: str, *logs: str) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    size = (10, 3.8 * len(logs))
    figure, rows = plt.subplots(len(logs), 2, figsize=size, squeeze=False, layout="constrained")
    for row, (title, _, log) in zip(rows, (log.partition("=") for log in logs), strict=True):
        for axes, op, side in zip(row, ["where", "tile"], ["input", "output"], strict=True):
            times = read(Path(log), op)
            for who in filter(times.__contains__, STYLES):
                colour, dashes, width = STYLES[who]
                points = zip(*sorted(times[who].items()), strict=True)
                axes.loglog(*points, dashes, color=colour, linewidth=width, label=who)
            axes.set(title=f"{op.title()}, {title}", xlabel=f"f32 elements of {side}", ylabel="µs")
            axes.grid(alpha=0.3)
            axes.legend()
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
