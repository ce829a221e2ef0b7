#!/usr/bin/env python3
"""Print the share of a habitat that a population settles at, under logistic growth.

Usage: settle.py RATE START CELLS DAMPING
"""

import sys
import time

rate, start, cells, damping = map(float, sys.argv[1:])
habitat = b"." * int(cells)

share, change = start, 1.0
while change > 1e-4:
    grown = rate * share * (1 - share)
    change = abs(grown - share) / share
    share += (1 - damping) * (grown - share)
    print(f"share {share:.3f}", file=sys.stderr)
    time.sleep(0.1)  # A real model would work on the habitat here.

print(f"rate {rate} fills {share:.2f} of {len(habitat):,} cells")
