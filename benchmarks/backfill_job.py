"""A job that does a fixed amount of work on each of its cores, and records its own times."""

import json
import os
import sys
import time


def step() -> None:
    """Some hundredths of a second of computing."""
    sum(range(2_000_000))


def work(record: str, steps: int, began: float) -> None:
    used = [(began, 0.0)]
    for _ in range(steps):
        step()
        used.append((time.time(), time.process_time()))
    with open(record, "w") as file:
        json.dump(used, file)


def main(records: str, cores: str, steps: str) -> None:
    began = time.time()
    for core in range(1, int(cores)):
        if not os.fork():
            work(f"{records}-{core}.json", int(steps), began)
            return
    work(f"{records}-0.json", int(steps), began)
    for _ in range(1, int(cores)):
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
