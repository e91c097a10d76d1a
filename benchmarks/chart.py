"""Draw the manual's table of steps as `docs/speed.svg`. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"eager": "#1f77b4", "Graph": "#ff7f0e"}


def main() -> None:
    table = (DOCS / "performance.md").read_text().partition("| Workload | PyTorch, ms")[2]
    lines = table.partition("\n\n")[0].splitlines()[2:]
    cells = [[cell.strip() for cell in line.split("|")[1:]] for line in lines]
    rows = [
        (row[0], side, float(cell.split()[0].rstrip("\\*")))
        for row in cells
        for side, cell in zip(COLOURS, row[2:])
        if cell and "bfloat16" not in row[0]  # On some CPUs, those bars would dwarf the rest.
    ]
    figure, axes = plt.subplots(figsize=(7, 0.24 * len(rows) + 0.8), layout="constrained")
    labels = [f"{workload}, {side}" for workload, side, _ in rows]
    bars = axes.barh(labels, [row[2] for row in rows], color=[COLOURS[row[1]] for row in rows])
    axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Speed: PyTorch eager's time over this one's", ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    plt.rcParams["svg.fonttype"] = "none"
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
