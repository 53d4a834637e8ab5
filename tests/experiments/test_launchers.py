"""The launchers, against programs that stand in for Slurm's and Google's."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

AWKWARD = "my data; $(touch pwned).npz"


@pytest.fixture
def launch(tmp_path):
    def fake(path, status=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        record = f"print(json.dumps([{path.name!r}, *sys.argv[1:]]), file=open({str(tmp_path / 'calls')!r}, 'a'))"
        path.write_text(f"#!{sys.executable}\nimport json, sys\n{record}\nsys.exit({status})\n")
        path.chmod(0o755)

    def run(*command, srun_status=0):
        for name, status in {"srun": srun_status, "scontrol": 0, "gcloud": 0}.items():
            fake(tmp_path / "bin" / name, status)
        fake(tmp_path / "mixmatch/.venv/bin/mixmatch")
        (tmp_path / "calls").write_text("")
        environment = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
        status = subprocess.run(["bash", *command], cwd=tmp_path, env=environment).returncode
        return status, [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return run


@pytest.mark.parametrize(("srun_status", "status", "requeued"), [(0, 0, False), (1, 1, False), (143, 0, True)])
def test_a_slurm_job_requeues_only_after_a_signal(launch, srun_status, status, requeued):
    ended, calls = launch(ROOT / "experiments/launch/slurm.sbatch", "--data", AWKWARD, srun_status=srun_status)
    assert ended == status
    assert calls[0][-4:] == ["mixmatch", "train", "--data", AWKWARD]
    assert calls[1:] == [["scontrol", "requeue", "7"]] * requeued


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="The launcher sends a commit.")
def test_a_pod_gets_the_same_arguments_on_every_host(launch):
    script = ROOT / "experiments/launch/tpu_pod.sh"
    assert launch(script, "pod", "zone", "runs/local") == (2, [])
    status, calls = launch(script, "pod", "zone", "gs://bucket/run", "--data", AWKWARD)
    assert status == 0
    assert [call[4] for call in calls if "--worker=all" in call] == ["scp", "ssh", "ssh"]
    _, started = launch("-c", calls[-1][-1].removeprefix("--command=") + " wait")
    assert started == [["mixmatch", "train", "--data", AWKWARD, "--workdir", "gs://bucket/run"]]
