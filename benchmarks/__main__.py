"""python -m benchmarks NAME|all|accelerator [--json]"""

import argparse
import contextlib
import importlib
import json
import os
import sys

from benchmarks.harness import Row, machine

NAMES = [
    "features",
    "search",
    "streaming",
    "training",
    "inference",
    "kernels",
    "lm",
    "scaling",
    "alignment",
    "pretrained",
    "ctc",
    "spot",
]


def describe(row: Row) -> str:
    head = f"{row['case']:<52} {row['peer']:<22} {row['ratio']:7.2f}×"
    rest = [
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in row.items()
        if key not in ("benchmark", "case", "peer", "ratio")
    ]
    return "  ".join([head, *rest])


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time jaxnn beside its peers. A ratio above 1 means that jaxnn is ahead.",
    )
    parser.add_argument("name", choices=[*NAMES, "all", "accelerator"])
    parser.add_argument("--json", action="store_true", help="print only a list of rows")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Peers and subprocesses share a card.
    rows, shown = [], None
    try:
        with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
            for name in NAMES if options.name == "all" else [options.name]:
                for row in importlib.import_module(f"benchmarks.{name}").run():
                    if (hardware := machine()) != shown:  # Some rows are timed on one core.
                        print(", ".join(f"{key}: {value}" for key, value in hardware.items()))
                    rows.append({"benchmark": name, **row, **(shown := hardware)})
                    print(describe(row), flush=True)
    finally:  # A failure does not cost the rows before it.
        if options.json:
            print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
