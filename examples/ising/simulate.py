#!/usr/bin/env python3
"""The 2D Ising model at one temperature: simulate.py LATTICE.json TEMPERATURE SWEEPS"""

import json
import math
import random
import sys


def magnetisation(side: int, temperature: float, sweeps: int, chance: random.Random) -> float:
    """The mean of |m| by the Metropolis algorithm, on a square lattice whose edges wrap around."""
    size = side * side
    spins = [1] * size
    neighbours = [
        (
            row * side + (column - 1) % side,
            row * side + (column + 1) % side,
            (row - 1) % side * side + column,
            (row + 1) % side * side + column,
        )
        for row in range(side)
        for column in range(side)
    ]
    acceptance = {cost: math.exp(-cost / temperature) for cost in (4, 8)}
    samples = []
    for _ in range(sweeps):
        for site in chance.choices(range(size), k=size):
            left, right, up, down = neighbours[site]
            cost = 2 * spins[site] * (spins[left] + spins[right] + spins[up] + spins[down])
            if cost <= 0 or chance.random() < acceptance[cost]:
                spins[site] = -spins[site]
        samples.append(abs(sum(spins)) / size)
    settled = samples[sweeps // 4 :]  # The first sweeps still remember the aligned start.
    return sum(settled) / len(settled)


def main() -> None:
    lattice_file, temperature, sweeps = sys.argv[1:]
    with open(lattice_file) as file:
        lattice = json.load(file)
    chance = random.Random(f"{lattice['seed']} {temperature}")
    result = magnetisation(lattice["side"], float(temperature), int(sweeps), chance)
    print(json.dumps({"temperature": float(temperature), "magnetisation": result}))


if __name__ == "__main__":
    main()
