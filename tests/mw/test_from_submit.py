from pathlib import Path

import pytest

from kuntur._config.reader import read_config
from kuntur._errors import KunturError
from kuntur._mw.command import STDERR, STDOUT
from kuntur._mw.from_submit import tasks_in
from kuntur._submit.description import read_description

START = 'executable = run.sh\ntransfer_output_files = ""\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/deep/a").write_text("a")

    def read(text, **environ):
        config = read_config(None, {})
        return tasks_in(
            read_description(text, source="t.sub", cwd=tmp_path, environ=environ, config=config)
        )

    return read


def test_each_job_becomes_a_command_and_the_requests_go_to_the_workers(read, tmp_path):
    commands, worker, warnings = read(
        """
        executable = run.sh
        arguments = "$(Process) 'two words'"
        environment = "SEED=$(Process)"
        input = data/deep/a
        transfer_input_files = data
        transfer_output_files = out/sum.txt
        transfer_output_remaps = "sum.txt = sum.$(Process)"
        output = $(Process).log
        error = $(Process).log
        request_memory = 2GB
        request_Licences = 1
        +Project = "costs $(DOLLAR)5"
        queue 2
        """
    )
    command = commands[1]
    assert (command.label, command.program, command.stdin) == ("task 1", "run.sh", "a")
    assert (command.arguments, command.environment) == (("1", "two words"), {"SEED": "1"})
    runnable = {name: file.is_executable for name, file in command.inputs.items()}
    assert runnable == {"data/deep/a": False, "a": False, "run.sh": True}
    log = tmp_path / "1.log"
    assert command.outputs == {"out/sum.txt": tmp_path / "sum.1", STDOUT: log, STDERR: log}
    assert command.memory_bytes == 2 << 30
    assert worker == {
        "request_memory": "2112MB",
        "request_Licences": "1",
        "MY.Project": '"costs $(DOLLAR)5"',
    }
    assert warnings == []


def test_a_key_follows_the_work_and_not_the_shell_that_it_is_run_from(read, tmp_path):
    def key(text="", **environ):
        return read(f"{START}getenv = true\n{text}\nqueue", **environ).commands[0].key

    first = key(DAY="1")
    assert first == key(DAY="2") == key("request_cpus = 2")
    assert first != key("arguments = x")
    (tmp_path / "run.sh").write_text("#!/bin/sh\nexit 1\n")
    assert first != key()


def test_a_file_saved_untidily_gives_the_same_tasks(read):
    clean = f"{START}arguments = $(Process)\nrequest_cpus = 2\nqueue 2\n"
    untidy = "\ufeff" + clean.replace("\n", " \r\n").replace("request_cpus", "  Request_CPUs")
    ours, theirs = read(clean), read(untidy)
    assert [each.key for each in ours.commands] == [each.key for each in theirs.commands]
    assert ours.worker == theirs.worker


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("request_memory = 10$(Process)", "differs between tasks"),
        ("output = all.txt", "task 0 and task 1 would both write"),
        ("transfer_output_files = data/", "cannot be a task's output"),
        ("success_exit_code = 3", "only by exiting with code 0"),
        ("input = https://host/x", "cannot be at URLs"),
        ("docker_image = debian:12", "tasks run in no container"),
        ("universe = local", "tasks run on workers"),
    ],
)
def test_what_tasks_cannot_do_is_refused_with_its_line(read, line, complaint):
    with pytest.raises(KunturError, match=complaint) as refusal:
        read(f"{START}{line}\nqueue 2")
    assert (Path(refusal.value.place.file).name, refusal.value.place.line) == ("t.sub", 3)


def test_keys_that_only_jobs_have_and_outputs_left_unnamed_are_warned_of_once(read):
    warnings = read("executable = run.sh\nlog = x.log\nmax_retries = 2\nqueue 9").warnings
    keys = [warning.cause.split(":")[0] for warning in warnings]
    assert keys == ["log", "max_retries", "transfer_output_files"]
