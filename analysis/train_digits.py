"""Make the network and the task of the bundled scenarios `digits` and `relearning`: python analysis/train_digits.py

The images are scikit-learn's copy of Alpaydin and Kaynak's Optical Recognition of Handwritten Digits.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import neurosim as ns

SCENARIOS = Path(__file__).parents[1] / "scenarios"


def main():
    x, y = load_digits(return_X_y=True)
    x = (x / 16).astype(np.float32)
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=512, stratify=y, random_state=0)
    model = MLPClassifier([64, 32], max_iter=1000, random_state=0).fit(x_train, y_train)
    print(f"Accuracy on the task: {model.score(x_test, y_test):.1%}")
    ns.Network.from_sklearn(model).save(SCENARIOS / "digits-network.npz")
    item = np.repeat(["practised", "held_out"], len(x_test) // 2)
    np.savez_compressed(SCENARIOS / "digits-task.npz", x=x_test, y=y_test, item=item)


if __name__ == "__main__":
    main()
