"""Redraw every figure of the docs: make figures

`docs/figures/some-name.png` is drawn by `analysis/some_name.py`.
"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
EXTRAS = {"convolutional_digits": ["torch", "sklearn"]}


def scripts():
    return [HERE / f"{path.stem.replace('-', '_')}.py" for path in sorted(HERE.parent.glob("docs/figures/*.png"))]


def main():
    for script in scripts():
        if missing := [extra for extra in EXTRAS.get(script.stem, []) if not find_spec(extra)]:
            print(f"Skipped {script.name}, which needs: pip install '.[{','.join(missing)}]'", flush=True)
        else:
            print(f"Running {script.name}", flush=True)
            subprocess.run([sys.executable, script], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
