"""Draws the manual's charts: charts.py RESULTS_DIR DOCS_DIR."""

import json
import sys
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

Results = dict[tuple[str, str], float]

SYSTEMS = ["inorder", "inorder-0.1", "rabbitmq", "nats", "nats-sync"]
PANELS = {
    "throughput": "Messages a second (more is better)",
    "ordered": "One at a time, a second (more is better)",
    "p50_ms": "Median latency, ms (less is better)",
    "freeze_gap_s": "Pause for a frozen leader, s (less is better)",
}
OURS, THEIRS = "#1f6feb", "#8c959f"


def medians(path: Path) -> Results:
    lines = map(json.loads, path.read_text().splitlines())
    return {(line["system"], line["figure"]): median(line["runs"]) for line in lines}


def comparison(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for number, (name, title) in enumerate(PANELS.items(), 1):
        axes = figure.add_subplot(2, 2, number)
        values = {it: results[it, name] for it in SYSTEMS if (it, name) in results}
        # An overloaded system's latency would flatten the others' bars.
        limit = min(max(values.values()), 5 * median(values.values()))
        lengths = [min(value, limit) for value in values.values()]
        bars = axes.barh(list(values), lengths, color=[OURS] + [THEIRS] * 4)
        labels = [
            (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + " (cut)" * (value > limit)
            for value in values.values()
        ]
        axes.bar_label(bars, labels, padding=3)
        axes.set(xlim=(0, limit * 1.3), xticks=[])
        axes.set_title(title, loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def consumers(results: Results) -> Figure:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes, counts = figure.add_subplot(), [1, 4, 16, 64]
    for order, label, color in [("best_effort", "BestEffort", OURS), ("strict", "Strict", THEIRS)]:
        rates = [results["inorder", f"consumers_{order}_{count}"] for count in counts]
        axes.plot(counts, rates, marker="o", color=color, label=label)
    axes.set(xscale="log", xlabel="Consumers, 1 ms a message each", ylabel="Messages a second")
    axes.set_xticks(counts, [str(count) for count in counts])
    axes.set_ylim(bottom=0)
    axes.minorticks_off()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    results, docs = map(Path, sys.argv[1:])
    # Text stays text, and ids repeat from one drawing to the next.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "inorder"})
    for name, figure in {
        "comparison": comparison(medians(results / "results.jsonl")),
        "consumers": consumers(medians(results / "studies.jsonl")),
    }.items():
        figure.savefig(docs / f"{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
