import pytest

from kuntur import _machine
from kuntur.classad._ad import Ad

HOST = "https://ada:hunter2@host"
QUERY = "?key=hunter2"


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (f"transfer_input_files = {HOST}/{QUERY}", "does not end in a file's name"),
        (f"transfer_input_files = {HOST}/a/x{QUERY}, {HOST}/b/x", "would both land on x"),
        (f"transfer_input_files = {HOST}/echo", "would both land on echo"),
        (f"transfer_input_files = {HOST}/x?ids=1,hunter2", "write that comma as %2C"),
        (f"transfer_input_files = {HOST}/x{QUERY} {HOST}/y", "separate names with commas"),
        (f"transfer_input_files = {HOST}:port/x", "malformed host or port"),
        (f"transfer_input_files = {HOST}/{'x' * 20000}", "over 16,384 characters"),
        ("transfer_input_files = https://ada:x/hunter2@host/x", "%2F"),
        ("transfer_input_files = file://data/x", "file:///data/x"),
        (f"transfer_input_files = {HOST}/x\nshould_transfer_files = NO", "nothing is transferred"),
        (f"transfer_output_files = {HOST}/x", "move it with transfer_output_remaps"),
        (f'transfer_output_remaps = "x = {HOST}/x?a;hunter2"', r"a ; in a URL as \;"),
        (f'transfer_output_remaps = "{HOST}/x{QUERY}"', "each remap needs"),
        (f"output_destination = {HOST}\nuniverse = local", "local universe"),
        ("output_destination = results", "is not a URL"),
        (f"output = {HOST}/x", "put it in transfer_output_remaps"),
        (f"executable = https://host/x{QUERY}", "put it in transfer_input_files"),
        ("output = https://host/x\nstream_output = true", "nothing is streamed"),
        (f"log = {HOST}/x", "cannot be a URL"),
        ("transfer_plugins = box", "each entry needs schemes"),
        ("transfer_plugins = box = absent", "absent does not exist"),
    ],
    ids=lambda text: text[:40],
)
def test_a_refusal_names_its_line_and_no_secret(folder, lines, complaint):
    refusal = folder.refusal(f"executable = /bin/echo\n{lines}\nqueue")
    assert refusal.startswith("job.sub:2: ")
    assert complaint in refusal
    assert "hunter2" not in refusal


def test_each_job_asks_for_the_schemes_that_it_uses(folder):
    folder.write({"plain": "", "mine": "#!/bin/sh\n"})
    jobs = folder.ads("""
        executable = /bin/echo
        transfer_input_files = $(source)
        queue source in plain, HTTPS://host/x, s3://bucket/x
        transfer_plugins = s3 = mine
        queue source in s3://bucket/x
    """)
    old = Ad.of(Memory=999, Disk=99999, HasFileTransfer=True)
    old.update(Arch=_machine.arch(), OpSys=_machine.opsys())
    new = Ad({"HasFileTransferPluginMethods": '"file,https"', "HasJobTransferPlugins": "true"}, old)
    assert [job.is_true("Requirements", old) for job in jobs] == [True, False, False, False]
    assert [job.is_true("Requirements", new) for job in jobs] == [True, True, False, True]


def test_jobs_that_would_upload_to_one_url_are_warned(folder):
    folder.build(f'executable = /bin/echo\ntransfer_output_remaps = "a = {HOST}/a.csv"\nqueue 2')
    assert "would both write https://host/a.csv;" in folder.warnings[0]
