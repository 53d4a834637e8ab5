"""Times everything that a user calls, small and large, beside PyTorch or the nearest library."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from experiments.benchmarks.cases import cases
from experiments.benchmarks.overheads import measure_overheads
from experiments.benchmarks.race import OURS, race
from experiments.hardware import describe_hardware
from mixmatch_jax.cli.main import Parser, run_program


def as_table(races: dict[str, dict[str, Any]]) -> str:
    """Sets ours beside the fastest peer, in Markdown."""
    rows = []
    for name, contenders in races.items():
        peer = min(
            (each for each in contenders if not each.startswith(OURS)), key=lambda each: contenders[each]["seconds"]
        )
        both = contenders[OURS], contenders[peer]
        times = [_milliseconds(each["seconds"]) for each in both]
        rows.append(
            [name, *times, f"{both[1]['ratio']:.2f}", " / ".join(f"{each['peak_megabytes']:,}" for each in both), peer]
        )
    return tabulate(
        rows, ("", "Ours, ms", "Peer, ms", "Ratio", "Peak MB", "Fastest peer"), "github", disable_numparse=True
    )


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.benchmark", __doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="Take the rows whose name has any of these."
    )
    parser.add_argument("--list", action="store_true", help="Show the rows' names, and time nothing.")
    parser.add_argument("--out", type=Path, help="A JSON file for every contender's rounds. Its other rows are kept.")
    given = parser.parse_args(arguments)
    chosen = [case for case in cases() if any(text in case.name for text in given.only)]
    if given.list:
        print(*(case.name for case in chosen), "overheads", sep="\n")
        return
    results: dict[str, Any] = {"hardware": describe_hardware(("jax", "flax", "torch", "scikit-learn")), "races": {}}
    if given.out and given.out.exists():
        results = json.loads(given.out.read_text()) | {"hardware": results["hardware"]}

    def save() -> None:
        if given.out:
            given.out.write_text(json.dumps(results, indent=1) + "\n")

    for case in chosen:
        results["races"][case.name] = race(case)
        save()
        print(as_table({case.name: results["races"][case.name]}).splitlines()[-1], flush=True)
    if any(text in "overheads" for text in given.only):
        results["overheads"] = measure_overheads()
    print("", as_table(results["races"]), json.dumps(results.get("overheads", {}), indent=2), sep="\n")
    save()


if __name__ == "__main__":
    run_program(main)
