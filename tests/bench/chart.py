"""CPU per rollout at 1,024 in flight, a panel for each workload."""

from matplotlib.figure import Figure

TITLES = {"text": "200-token text reply", "tokens": "1,000 tokens with ids and logprobs"}
LABELS = {
    "floor": "libcurl + simdjson alone",
    "rollq": "rollq",
    "python": "hand-written Python",
    "verifiers": "verifiers, tuned",
}


def draw(figures, path):
    figure = Figure(figsize=(9, 2.6), dpi=130, layout="constrained")
    figure.suptitle("CPU per rollout, 1,024 in flight (less is better)", fontweight="bold")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), TITLES, strict=True):
        ms = {who: figures[name, 1024, who]["cpu_us"] / 1000 for who in LABELS}
        colours = ["#1f6fb2" if who == "rollq" else "#a9b1ba" for who in ms]
        bars = axes.barh(list(LABELS.values()), list(ms.values()), 0.65, color=colours)
        texts = [
            f"{value:.2f} ms" + (f" ({value / ms['rollq']:.1f}×)" if who != "rollq" else "")
            for who, value in ms.items()
        ]
        axes.bar_label(bars, texts, padding=4)
        axes.set(title=TITLES[name], xticks=[], xlim=(0, 1.6 * max(ms.values())), ylim=(3.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    figure.savefig(path)
