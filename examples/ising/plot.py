#!/usr/bin/env python3
"""Gather the jobs' results, and draw them beside the exact curve."""

import json
import math
import sys
from pathlib import Path

CRITICAL = 2 / math.log(1 + math.sqrt(2))
WIDTH = 50


def onsager(temperature: float) -> float:
    """The magnetisation of an infinite lattice."""
    return (1 - math.sinh(2 / temperature) ** -4) ** (1 / 8) if temperature < CRITICAL else 0.0


def bar(simulated: float, exact: float) -> str:
    cells = list(("#" * (round(simulated * WIDTH) + 1)).ljust(WIDTH + 1))
    cells[round(exact * WIDTH)] = "|"
    return "".join(cells).rstrip()


def main() -> None:
    texts = [path.read_text() for path in (Path(__file__).parent / "results").glob("*.json")]
    results = [json.loads(text) for text in texts if text]  # An unfinished job's is empty.
    if not results:
        sys.exit("There are no results yet; make them with `kuntur run ising.sub`.")
    print("Magnetisation of the 2D Ising model: # simulated, | Onsager's exact solution\n")
    print("   T  simulated  exact")
    for result in sorted(results, key=lambda result: result["temperature"]):
        temperature, simulated = result["temperature"], result["magnetisation"]
        exact = onsager(temperature)
        print(f"{temperature:4.2f}  {simulated:9.3f}  {exact:5.3f}  {bar(simulated, exact)}")
    print(f"\nAn infinite lattice loses it all at T = {CRITICAL:.3f}; a small one keeps a trace.")


if __name__ == "__main__":
    main()
