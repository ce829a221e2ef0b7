"""The web page in chromium, with 10,000 slots, 100,000 jobs and a DAG of 10,000 nodes."""

import argparse
import time
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Page

from benchmarks import command, pools
from benchmarks.browser import chromium
from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool
from benchmarks.processes import cpu_seconds, pss
from benchmarks.report import machine, markdown
from benchmarks.slot_ads import long_form, slot_ads

_SUBMITTERS = 40
_LAYER = 100
_ROUNDS = 5
# They stay idle, since no machine is large enough.
_JOB = "executable = /bin/true\narguments = --seed $(Process)\nrequest_cpus = 1000\n"
# Returns the milliseconds until the view has been painted.
_OPEN = """async (address) => {
    const frame = () => new Promise(requestAnimationFrame);
    const started = performance.now();
    await new Promise((done) => {
        addEventListener("hashchange", done, { once: true });
        location.hash = address;
    });
    while (!document.querySelector("h1, .problem")) await frame();
    await frame();
    return performance.now() - started;
}"""
_LAST_ANSWER = """() => performance.getEntriesByType("resource")
    .findLast((each) => /api.(?!why)/.test(each.name)).encodedBodySize"""


def _fill(pool: Pool, slots: int, jobs: int, batches: int, nodes: int) -> None:
    """The DAG's manager is cluster 1."""
    folder = pool.new_folder()
    lines = [f"JOB n{number} node.sub" for number in range(nodes)]
    lines += (f"PARENT n{number - _LAYER} CHILD n{number}" for number in range(_LAYER, nodes))
    (folder / "all.dag").write_text("\n".join(lines))
    (folder / "node.sub").write_text(f"{_JOB}queue")
    pool.output("condor_submit_dag", "all.dag", folder=folder)
    (folder / "jobs.sub").write_text(f"{_JOB}queue {jobs // batches}")
    for number in range(batches):
        names = f"batch_name=sweep-{number}", f"accounting_group_user=user{number % _SUBMITTERS}"
        pool.output("condor_submit", "-terse", *names, "jobs.sub", folder=folder)
    (folder / "slots").write_text(long_form(slot_ads(slots)))
    pool.output("condor_advertise", "-multiple", "UPDATE_STARTD_AD", "slots", folder=folder)


def _open(page: Page, address: str) -> float:
    page.evaluate(_OPEN, "#finished")
    milliseconds = float(page.evaluate(_OPEN, address))
    if page.locator(".problem, #troubles p").count():
        raise BenchmarkError(page.locator("body").inner_text()[:500])
    return milliseconds


def _shares_of_a_core(page: Page, processes: list[psutil.Process], seconds: int) -> list[str]:
    before, started = [cpu_seconds([each]) for each in processes], time.monotonic()
    page.wait_for_timeout(seconds * 1000)
    spent = [cpu_seconds([each]) - then for each, then in zip(processes, before, strict=True)]
    return [f"{each / (time.monotonic() - started):.1%}" for each in spent]


def _measure(pool: Pool, server: psutil.Process, page: Page, arguments: argparse.Namespace) -> str:
    processes = [server, pool.daemon("collector"), pool.daemon("schedd")]
    rows = [["View", "First (ms)", "Again (ms)", "Answer (kB)", "Server", "Collector", "Schedd"]]

    def visit(name: str, address: str) -> None:
        first = _open(page, address)
        again = median(_open(page, address) for _ in range(_ROUNDS))
        size = page.evaluate(_LAST_ANSWER) / 1000
        page.evaluate("performance.clearResourceTimings()")
        shares = _shares_of_a_core(page, processes, arguments.seconds)
        rows.append([name, f"{first:.0f}", f"{again:.0f}", f"{size:.0f}", *shares])
        if arguments.shots:
            page.screenshot(path=arguments.shots / f"large-{name.split()[-1]}.png", full_page=True)

    visit("The machines", "#pool")
    visit("The queue", "#queue")
    visit("A batch", page.get_by_role("link", name="sweep").first.evaluate("a => a.hash"))
    visit("An idle job", page.locator("td a").first.evaluate("a => a.hash"))
    visit("The DAG", "#dag?id=1")
    page.goto("about:blank")
    rows.append(["None", "", "", "", *_shares_of_a_core(page, processes, arguments.seconds)])
    return f"{markdown(rows)}\n\nThe server has {pss([server]) / 2**20:.0f} MiB."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.web", description=__doc__)
    sizes = {"slots": 10_000, "jobs": 100_000, "batches": 100, "nodes": 10_000}
    for name, default in (sizes | {"seconds": 60}).items():
        parser.add_argument(
            f"--{name}", type=command.count, default=default, help="default: %(default)s"
        )
    parser.add_argument("--shots", type=Path, metavar="FOLDER", help="save screenshots there")
    arguments = parser.parse_args()
    with pools.running(system := pools.kuntur()) as pool, chromium() as browser:
        _fill(pool, *(getattr(arguments, name) for name in sizes))
        with pool.start(*system.command, "web") as server:
            try:
                assert server.stdout
                (page := browser.new_page()).goto(server.stdout.readline())
                page.get_by_role("link", name="Shares").click()
                print(_measure(pool, psutil.Process(server.pid), page, arguments))
            finally:
                server.terminate()
    print(f"{machine()}, chromium {browser.version}. Load average {psutil.getloadavg()[1]:.1f}.")


if __name__ == "__main__":
    command.run(main)
