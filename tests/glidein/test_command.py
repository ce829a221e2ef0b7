import pytest

from kuntur._cli.main import main


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("pbs", "can only be slurm"),
        ("slurm --min 3 --max 2", "--min 3 is more than --max 2"),
        ("slurm --max 0", "from 1 to 1000"),
        ("slurm --memory 4", "'4' is not a size of 256 MB or more"),
        ("slurm --memory lots", "'lots' is not a size"),
        ("slurm --time 120", "--time needs a unit"),
        ("slurm --idle 0", "to keep pilots, use --min"),
        ("slurm --name ../x", "cannot be named"),
        ("slurm short", "'short' is not an option of sbatch"),
        ("slurm -- --qos=low job.sh", "'job.sh' is not an option of sbatch"),
        ("slurm -- -t5", "use --time"),
        ("slurm -- --job-name=x", "use --name"),
        ("slurm --config missing", "does not exist"),
        ("slurm --config /dev/null", "pilots could not read it"),
        ("slurm --config bad.conf", "bad.conf:1: POLLING_INTERVAL"),
        ("slurm --memory 1.5g -- -p short --time-min=5", "there is no sbatch on the PATH"),
    ],
)
def test_mistakes_show_before_any_pilot(words, complaint, tmp_path, monkeypatch, capsys):
    (tmp_path / "bad.conf").write_text("POLLING_INTERVAL = often\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["glidein", *words.split()]) == 1
    assert complaint in capsys.readouterr().err
