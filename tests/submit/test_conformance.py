"""Cases with the answers of HTCondor 25.7.2's `condor_submit -dry-run`."""

import json
from pathlib import Path

import pytest

from kuntur._text import read_text
from kuntur.classad._expr import expression

HERE = Path(__file__).parent
FILES = (HERE.parent / "data/conformance/submit.jsonl", HERE / "more_cases.jsonl")
CASES = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]


def command_line(argv):
    options, words = {"before": [], "append": []}, iter(argv)
    for word in words:
        if word in ("-a", "-append"):
            options["append"].append(next(words))
        elif word == "-batch-name":
            options["batch_name"] = next(words)
        else:
            options["before"].append(word)
    return options


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_agrees_with_htcondor(case, folder):
    case = json.loads(json.dumps(case).replace("@DIR@", str(folder.path)))
    folder.write(case["files"])
    folder.environ |= case["env"]
    text = read_text(folder.path / "job.sub", "submit file")
    if case.get("error"):
        assert folder.refusal(text).startswith("job.sub:2: ")
        return
    ads = folder.ads(text, **command_line(case["argv"]))
    found = [
        {name: expression(ad.text(name)).old_text for name in job}
        for ad, job in zip(ads, case["jobs"], strict=True)
    ]
    assert found == case["jobs"]
    assert [text for text in folder.warnings if "would both write" not in text] == []
