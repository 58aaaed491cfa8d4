"""Section 8.2: how the paper's convolutional network forgets handwritten digits, layer by layer.

    python analysis/convolutional_digits.py [--mnist FOLDER] [--replicates N] [--out FILE.png]

It needs PyTorch. Without --mnist it uses the 1,797 digits that scikit-learn ships, enlarged to 28 by 28.
"""

import argparse
import copy
import gzip
from collections import OrderedDict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import nn

import neurosim as ns

LAYERS = {"conv1": "#1, convolution", "conv2": "#2, convolution", "fc1": "#6, dense", "fc2": "#8, read-out"}
SHARES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
SHIFTS = np.arange(0, 4.1, 0.25)
PANELS = {
    "lost": "Share of the layer's neurons lost",
    "decayed": "Share of the layer's weights decayed",
    "lowered": "Bias lowered by (s.d. of the layer's sums)",
}
CHOSEN = {
    "half the neurons lost": ("lost", 0.5),
    "the weights at a fifth": ("decayed", 0.8),
    "the bias lowered by 2 s.d.": ("lowered", 2),
}


def papers_network():
    """That of footnote 6, without the softmax, which moves no argmax."""
    layers = OrderedDict(conv1=nn.Conv2d(1, 32, 3), relu1=nn.ReLU(), conv2=nn.Conv2d(32, 64, 3), relu2=nn.ReLU())
    layers |= {"pool": nn.MaxPool2d(2), "drop1": nn.Dropout(0.25), "flatten": nn.Flatten()}
    layers |= {"fc1": nn.Linear(9216, 128), "tanh": nn.Tanh(), "drop2": nn.Dropout(0.5), "fc2": nn.Linear(128, 10)}
    return nn.Sequential(layers)


def shipped_digits():
    """Images and labels to train on, and others to test on."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    x = nn.functional.interpolate(torch.tensor(digits.images[:, None] / 16).float(), size=28, mode="bilinear")
    y = torch.tensor(digits.target)
    parts = train_test_split(np.arange(len(y)), test_size=360, stratify=digits.target, random_state=0)
    return [(x[rows], y[rows]) for rows in parts]


def mnist(folder):
    """The same from MNIST's four IDX files, gzipped or not, anywhere under `folder`."""

    def read(pattern, header):
        paths = sorted(path for path in Path(folder).expanduser().rglob(pattern) if path.is_file())
        if not paths:
            raise SystemExit(f"There is no file {pattern} under {folder}. Name the folder of MNIST's four IDX files.")
        content = paths[0].read_bytes()
        return torch.tensor(np.frombuffer(gzip.decompress(content) if content[0] else content, np.uint8, offset=header))

    return [
        (read(f"{part}-images*ubyte*", 16).view(-1, 1, 28, 28) / 255, read(f"{part}-labels*ubyte*", 8).long())
        for part in ("train", "t10k")
    ]


def trained(x, y, epochs=12):
    torch.manual_seed(0)
    model = papers_network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters())
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
    return model.eval()


def scenario(model, layers, x, y, replicates):
    """With a half-life of 1, the probes fall where each of `SHARES` is gone."""
    return ns.Scenario(
        network=ns.TorchModule(module=model, layers=layers),
        task=ns.Task(x=x, y=y),
        forgetting=ns.Forgetting(half_life=1),
        probes=ns.Probes(times=-np.log2(1 - SHARES), metrics=["recall"]),
        replicates=replicates,
        seed=1,
    )


@torch.no_grad()
def with_lowered_bias(model, layer, x, y):
    """Accuracy when every bias of a layer falls by each of `SHIFTS`. Nothing is random, so this needs no run."""
    model, position = copy.deepcopy(model), [name for name, _ in model.named_children()].index(layer)
    spread, right = model[: position + 1](x[:500]).std(), np.zeros(len(SHIFTS))
    for images, labels in zip(x.split(100), y.split(100), strict=True):
        sums = model[: position + 1](images)
        right += [(model[position + 1 :](sums - shift * spread).argmax(1) == labels).sum().item() for shift in SHIFTS]
    return pd.DataFrame({"amount": SHIFTS, "mean": right / len(y)})


def experiment(model, x, y, replicates):
    """Accuracy in `mean`, for each damage, layer and amount."""
    tables = {}
    for layer in LAYERS:
        losing = scenario(model, layer, x, y, replicates)
        decaying = losing.replace({"forgetting.mode": "deterministic", "forgetting.decays": ["w"]})
        tables["lost", layer] = ns.run(losing).summary.assign(amount=SHARES)
        tables["decayed", layer] = ns.run(decaying).summary.assign(amount=SHARES)
        tables["lowered", layer] = with_lowered_bias(model, layer, x, y)
    return pd.concat(tables, names=["damage", "layer", None]).reset_index(["damage", "layer"])


def chosen_amounts(table):
    """The manual's table."""
    lines = [f"| Accuracy with | {' | '.join(LAYERS)} |", "|---" * (len(LAYERS) + 1) + "|"]
    for words, (damage, amount) in CHOSEN.items():
        rows = table[(table["damage"] == damage) & (table["amount"] == amount)]
        lines.append(f"| {words} | {' | '.join(map('{:.0%}'.format, rows['mean']))} |")
    return "\n".join(lines)


def plot(table, title):
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
    for axes, (damage, label) in zip(panels, PANELS.items(), strict=True):
        for layer, name in LAYERS.items():
            rows = table[(table["damage"] == damage) & (table["layer"] == layer)]
            axes.plot("amount", "mean", "o-", data=rows, markersize=3, label=f"{layer} ({name})")
            axes.fill_between("amount", "ci_low", "ci_high", data=rows[1:], alpha=0.2, linewidth=0, label="_")
        axes.set(xlabel=label, ylim=(0, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Test accuracy")
    panels[1].legend(frameon=False, loc="lower left", title="Layer (the paper's number)")
    figure.suptitle(title)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mnist", help="a folder with MNIST's four IDX files")
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--out", type=Path, help="where the figure goes")
    options = parser.parse_args()
    training, test = mnist(options.mnist) if options.mnist else shipped_digits()
    table = experiment(trained(*training), *test, options.replicates)
    for damage, rows in table.groupby("damage", sort=False):
        print(f"\n{PANELS[damage]}\n{rows.pivot_table('mean', 'layer', 'amount').round(3).to_string()}")
    print(f"\n{chosen_amounts(table)}")
    data = "MNIST" if options.mnist else "scikit-learn's digits"
    figure = plot(table, f"The paper's convolutional network on {data}, one layer at a time")
    shipped = Path(__file__).parents[1] / "docs/figures/convolutional-digits.png"
    figure.savefig(options.out or ("mnist.png" if options.mnist else shipped), dpi=110)


if __name__ == "__main__":
    main()
