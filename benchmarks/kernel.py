"""Time TreeShap against other TreeSHAP implementations, and print Markdown tables.

    python benchmarks/kernel.py           # Every peer. The first run installs them under build/.
    python benchmarks/kernel.py --quick   # Three small models against the installed shap and LightGBM.

Run it on an idle machine. The implementations are timed one after another.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kernel_models import ROWS, SHAPES, Shape, prepare
from llvmlite import binding

from wagonwatch import TreeShap

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"
BATCH = 256
SMALL_BATCHES = (1, 5, 20, 100)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# The name alone is not enough: Numba would still use every feature of the host, AVX-512 too.
AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}


@dataclass(frozen=True)
class Timing:
    """Seconds that a row takes."""

    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        spread = (max(self.samples) - min(self.samples)) / 2 / self.median
        return f"{_figure(self.median * 1e6)} ±{spread:.0%}"

    def over(self, other: "Timing") -> str:
        low, high = min(self.samples) / max(other.samples), max(self.samples) / min(other.samples)
        return f"**{_figure(self.median / other.median)}x** ({_figure(low)} to {_figure(high)})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Run:
    """The tables of one run, filled a model at a time."""

    def __init__(self, python: str | None, processes: ExitStack) -> None:
        """`python` makes the peers' environments. Without it, only the installed peers are timed."""

        def start(interpreter: Path | str, settings: dict[str, str]) -> subprocess.Popen[str]:
            command = [interpreter, HERE / "peers" / "explainers.py"]
            pipe = subprocess.PIPE
            return processes.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | settings)
            )

        self.all_peers = python is not None
        self.native = start(sys.executable, ONE_THREAD)
        self.avx2 = start(sys.executable, ONE_THREAD | AVX2_ONLY)
        self.peers = start(peers_environment(python) if python else sys.executable, ONE_THREAD)
        if python:
            older = peers_environment(python, "numpy1-peers", "requirements-numpy1.txt")
            self.numpy1_peers = start(older, ONE_THREAD)
        self.tables: dict[str, list[dict[str, object]]] = {}
        self.errors: dict[str, float] = {}
        self.leaves: dict[str, int] = {}

    def time(self, process: subprocess.Popen[str], name: str, model: Path, *sizes: int) -> dict[int, Timing]:
        print(f"  {name}", file=sys.stderr)
        assert process.stdin
        assert process.stdout
        print(json.dumps([name, str(model), sizes]), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            sys.exit(f"{name} failed on {model}.")
        result = json.loads(line)
        self.errors[name] = max(self.errors.get(name, 0.0), result["error"])
        self.leaves[name] = result["leaves"]
        return {size: Timing(samples) for size, samples in zip(sizes, result["samples"], strict=True)}

    def time_fasttreeshap(self, shape: Shape, model: Path) -> dict[int, Timing]:
        """The faster of its two algorithms. `v2` is wrong on missing values, and is not meant for one row."""
        timings = self.time(self.numpy1_peers, "FastTreeSHAP v1", model, 1, BATCH)
        if not shape.missing:
            second = self.time(self.numpy1_peers, "FastTreeSHAP v2", model, BATCH)[BATCH]
            timings[BATCH] = min(timings[BATCH], second, key=lambda timing: timing.median)
        return timings

    def add(self, title: str, shape: Shape, cells: dict[str, object]) -> None:
        self.tables.setdefault(title, []).append({"Trees × leaves": shape, **cells})

    def measure(self, shape: Shape) -> None:
        print(shape, file=sys.stderr)
        folder = prepare(shape, BUILD / "kernel")
        model, numeric = folder / "model.txt", folder / "numeric.txt"
        ours = self.time(self.native, "wagonwatch", model, *SMALL_BATCHES, BATCH)
        names = ["shap", "pred_contrib"] + (["shapiq", "XGBoost"] if self.all_peers else [])
        peers = {name: self.time(self.peers, name, model, 1, BATCH) for name in names}
        if self.all_peers:
            peers["FastTreeSHAP"] = self.time_fasttreeshap(shape, numeric)
        woodelf = self.time(self.peers, "Woodelf", numeric, BATCH, ROWS) if self.all_peers else {}
        narrow = self.time(self.avx2, "wagonwatch", model, 1, BATCH) if _has_avx2() else {}

        for size, title in ((BATCH, f"A batch of {BATCH}"), (1, "One row")):
            rivals = {name: timings[size] for name, timings in peers.items()}
            rivals |= {"Woodelf": woodelf[size]} if size in woodelf else {}
            fastest = min(rivals.values(), key=lambda timing: timing.median)
            ratios = {
                "Against the fastest": fastest.over(ours[size]),
                "Against shap": rivals["shap"].over(ours[size]),
            }
            if narrow:
                ratios["AVX2 alone, against the fastest"] = fastest.over(narrow[size])
            self.add(title, shape, {"Wagonwatch": ours[size], **rivals, **ratios})

        one, two = (
            self.time(self.native, name, numeric, ROWS)[ROWS] for name in ("wagonwatch", "two threads")
        )
        cells: dict[str, object] = {"Wagonwatch": one, "On two threads": two, "Gain": one.over(two)}
        cells |= {"Woodelf": woodelf[ROWS], "Against Woodelf": woodelf[ROWS].over(one)} if woodelf else {}
        self.add(f"{ROWS:,} rows", shape, cells)

        text = model.read_text()
        cells = {f"Batch of {size}": ours[size] for size in SMALL_BATCHES[1:]}
        began = time.perf_counter()
        TreeShap.from_text(text)
        cells["Load (ms)"] = _figure((time.perf_counter() - began) * 1e3)
        cells["Leaves"] = sum(int(line[11:]) for line in text.splitlines() if line.startswith("num_leaves="))
        cells |= {"XGBoost's leaves": self.leaves["XGBoost"]} if "XGBoost" in peers else {}
        self.add("Small batches, and the models", shape, cells)

        scores, predict = (self.time(self.native, name, model, 1, BATCH) for name in ("log_odds", "predict"))
        cells = {}
        for size, label in ((1, "One row"), (BATCH, f"Batch of {BATCH}")):
            cells |= {label: scores[size], f"{label}, against `predict`": predict[size].over(scores[size])}
        self.add("`log_odds`", shape, cells)

    def report(self) -> str:
        lines = [
            f"{binding.get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}. "
            "Rows are simulated. Times are µs a row on one thread: the median, ± half the range of 2 to 7 "
            "samples. After a ratio stand its extremes over those samples."
        ]
        for title, rows in self.tables.items():
            table = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
            lines += ["", f"### {title}", "", *(f"| {' | '.join(map(str, row))} |" for row in table)]
        errors = ", ".join(f"{name} {error:.0e}" for name, error in self.errors.items() if error)
        lines += [
            "",
            f"Largest differences from LightGBM, where there are any: {errors}.",
            f"The table of {ROWS:,} rows uses twin models that read category codes as numbers.",
        ]
        if self.all_peers:
            lines += [
                "So do Woodelf and FastTreeSHAP throughout, since they cannot read categorical splits.",
                "Woodelf is not timed on one row: each call repeats its set-up.",
                "XGBoost explains a model of its own, so its sums are checked against its own margin.",
            ]
        return "\n".join(lines)


def _has_avx2() -> bool:
    return bool(binding.get_host_cpu_features().get("avx2"))


def peers_environment(python: str, name: str = "treeshap-peers", pins: str = "requirements.txt") -> Path:
    """The peers' interpreter, installed if it is absent or its requirements have changed."""
    folder = BUILD / name
    wanted = HERE / "peers" / pins
    interpreter, installed = folder / "bin" / "python", folder / "requirements.txt"
    if installed.exists() and installed.read_text() == wanted.read_text():
        return interpreter
    check = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    if not shutil.which(python) or subprocess.run(check, capture_output=True).returncode:
        sys.exit(f"The peers need Python 3.12, and '{python}' does not run it. Pass --python or --quick.")
    print(f"Installing the peers in {folder}", file=sys.stderr)
    subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
    # The pins are complete, but for a shap that FastTreeSHAP asks for and does not use.
    install = [interpreter, "-m", "pip", "install", "-q", "--no-deps", "-r", wanted]
    subprocess.run(install, check=True, stdout=sys.stderr)
    shutil.copy(wanted, installed)
    return interpreter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="three small models, and no installation")
    default = sys.executable if sys.version_info >= (3, 12) else "python3.12"
    parser.add_argument("--python", default=default, help="Python 3.12, to make the peers' environments")
    options = parser.parse_args()
    with ExitStack() as processes:
        run = Run(None if options.quick else options.python, processes)
        for shape in SHAPES[:3] if options.quick else SHAPES:
            run.measure(shape)
    print(run.report())


if __name__ == "__main__":
    main()
