"""The scenarios that come with the package."""

from pathlib import Path


def bundled_scenarios() -> dict[str, Path]:
    """Their files by name. A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    folder = package / "bundled" if (package / "bundled").is_dir() else package.parent / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}
