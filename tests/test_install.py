import subprocess
import venv

import pytest

from tests.helpers import ROOT, python


@pytest.mark.parametrize(
    "source", [pytest.param("wheel", marks=pytest.mark.evidence), pytest.param("git", marks=pytest.mark.slow)]
)
def test_an_installed_copy_trains(tmp_path, source):
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "copy"], check=True)
        assert python("-m", "build", "--wheel", "--outdir", tmp_path, cwd=tmp_path / "copy").returncode == 0
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.resolve().as_uri()}"
    venv.create(tmp_path / "venv", with_pip=True)
    subprocess.run(
        [tmp_path / "venv/bin/pip", "install", "--quiet", "-c", ROOT / "requirements.lock", requirement], check=True
    )
    subprocess.run([tmp_path / "venv/bin/mixmatch", "train", "--steps=10", "--workdir=run"], cwd=tmp_path, check=True)
    assert (tmp_path / "run/result.json").exists()
