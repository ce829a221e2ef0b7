import pytest

from kuntur._analysis.sources import Sources
from kuntur._errors import KunturError
from kuntur._job.containers import Kind, image_of
from kuntur._job.words import command_line
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression


@pytest.mark.parametrize(
    ("lines", "kind", "name"),
    [
        ("docker_image = debian:12", Kind.DOCKER_ONLY, "docker://debian:12"),
        ('universe = Docker\ndocker_image = "docker://a/b"', Kind.DOCKER_ONLY, "docker://a/b"),
        ("container_image = docker://h:5000/a", Kind.DOCKER_URL, "docker://h:5000/a"),
        (
            "container_image = docker://a\ndocker_network_type = None",
            Kind.DOCKER_ONLY,
            "docker://a",
        ),
        ("universe = container\ncontainer_image = oras://h/a", Kind.APPTAINER_URL, "oras://h/a"),
        ("container_image = /cvmfs/a.sif", Kind.SIF, "/cvmfs/a.sif"),
        ("container_image = /opt/root/", Kind.FOLDER, "/opt/root"),
    ],
)
def test_a_job_asks_for_a_machine_that_runs_its_kind_of_image(folder, lines, kind, name):
    job = folder.ad(lines)
    assert image_of(job) == (kind, name)
    assert job.text("Requirements").endswith(f"TARGET.{kind}")
    assert job.string("ShouldTransferFiles") == "YES"
    assert (job.string("Cmd"), job.boolean("TransferExecutable")) == ("/bin/echo", False)
    assert not folder.warnings


@pytest.mark.parametrize(
    ("lines", "inputs"),
    [
        ("container_image = images/a.sif", "images/a.sif"),
        ("container_image = images/a.sif\ntransfer_input_files = x", "x,images/a.sif"),
        ("container_image = images/a.sif\ntransfer_input_files = images/a.sif", "images/a.sif"),
        ("container_image = images/a.sif\npreserve_relative_paths = true", "{}/images/a.sif"),
        ("container_image = https://h/a.sif?key=secret", "https://h/a.sif?key=secret"),
    ],
)
def test_an_image_file_is_one_more_input(folder, lines, inputs):
    folder.write({"images/a.sif": bytes(3 << 20), "x": ""})
    job = folder.ad(lines)
    assert image_of(job) == (Kind.SIF, "a.sif")
    assert job.string("TransferInput") == inputs.format(folder.path)
    assert ('"https"' in job.text("Requirements")) == ("https" in lines)
    assert job.integer("TransferInputSizeMB") == (0 if "https" in lines else 3)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("docker_image = --privileged", "is not the name of an image"),
        ("docker_image = a -v /:/host", "is not the name of an image"),
        ("container_image = docker://-v", "is not the name of an image"),
        ("container_image = docker://ada:hunter2@h/a", "'...@h/a' is not the name"),
        ("container_image = nothing.sif", "nothing.sif does not exist"),
        ("container_image = a,b.sif", "can have a comma"),
        ("container_image = https://h/", "does not end in a file's name"),
        ("container_image = debian:12", "write docker://debian:12"),
        ("container_image = /opt/root\ntransfer_container = true", "is not sent"),
        ("container_image = a.sif\ndocker_image = a", "cannot be used with"),
        ("universe = container", "the job has no image"),
        ("universe = local\ndocker_image = a", "runs no containers"),
        ("docker_image = a\nshould_transfer_files = NO", "sees only the files"),
        ("docker_image = a\ndocker_network_type = container:other", "is not a choice"),
        ("container_image = /cvmfs/a.sif\ndocker_network_type = none", "Docker cannot run"),
        ("docker_image = a\ncontainer_target_dir = /srv", "keeps its own path"),
        ('+SingularityImage = "a.sif"', "write container_image"),
    ],
)
def test_what_could_not_run_is_refused(folder, lines, cause):
    refusal = folder.refusal(f"executable = /bin/echo\n{lines}\nqueue")
    assert cause in refusal
    assert refusal.startswith("job.sub:")


def test_a_job_that_runs_the_images_own_command_is_listed_by_its_image(folder):
    [job] = folder.ads("docker_image = team/tool:1.2\narguments = -v\nqueue")
    assert command_line(job) == "tool:1.2 -v"
    clause = stored_expression("TARGET.HasDocker")
    assert str(Sources(job).of_clause(clause)) == "job.sub:1 (docker_image)"


def test_a_containers_keys_do_not_stop_a_job_that_has_no_image(folder):
    assert image_of(folder.ad("container_target_dir = /srv")) is None
    assert "it is ignored" in folder.warnings[0]


def test_a_name_that_is_put_in_the_ad_by_hand_is_checked_too():
    for name in ("--privileged", "a\n--privileged", ""):
        with pytest.raises(KunturError, match="not the name of an image"):
            image_of(Ad.of(DockerImage=name))
