"""Run the examples and save their figures: `python -m examples [NAME ...] [--out FOLDER]`."""

import argparse
import io
import runpy
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import minrisk as mr

SCRIPTS = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def draw(script: Path) -> Image.Image:
    """A notice fails the example. A palette keeps the file small."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", mr.MinriskWarning)
        warnings.filterwarnings("ignore", ".*is non-interactive")
        figure = runpy.run_path(str(script))["figure"]
    figure.savefig(stream := io.BytesIO(), format="png", dpi=90)
    plt.close("all")
    return Image.open(stream).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m examples", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SCRIPTS)}; by default all")
    parser.add_argument("--out", type=Path, help="the folder for the figures; without it they are only drawn")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SCRIPTS]:
        parser.error(f"there is no example named {unknown[0]!r}")
    plt.switch_backend("agg")
    for name in options.names or SCRIPTS:
        start = time.perf_counter()
        print(f"\n== {name}", flush=True)
        image = draw(SCRIPTS[name])
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            image.save(options.out / f"{name}.png", optimize=True)
        print(f"({time.perf_counter() - start:.1f} s)")
