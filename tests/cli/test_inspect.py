import json

import pytest

from mixmatch_jax import UserError
from mixmatch_jax.data.folders import preview
from tests.helpers import in_process, python
from tests.pictures import picture, save, write_folder


def test_inspect_says_what_was_read_without_importing_jax(tmp_path):
    write_folder(tmp_path)
    save(picture(500), tmp_path / "val/red/a.png")
    (tmp_path / "notes.pdf").touch()
    done = python("-X", "importtime", "-m", "mixmatch_jax", "inspect", tmp_path, "--json")
    summary = json.loads(done.stdout)
    assert 0 <= summary.pop("range")[0] < 40
    assert summary == {
        "classes": {"blue": 2, "green": 2, "red": 2},
        **dict(unlabeled=18, validation=1, test=12, shape=[24, 24, 3], dtype="uint8", notes=[]),
        "passed_over": [{"reason": "files that are not images", "count": 1, "example": "notes.pdf"}],
    }
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"numpy", "jax"} == {"numpy"}


def test_a_large_folder_is_counted_whole_and_decoded_in_part(tmp_path, monkeypatch, capsys):
    write_folder(tmp_path)
    (tmp_path / "test/red/broken.png").touch()
    monkeypatch.setattr(preview, "_MOST_FILES", 10)
    in_process("inspect", tmp_path)
    said = capsys.readouterr().out
    assert all(text in said for text in ("6 labelled examples of 3 classes", "18 unlabelled", "13 test", "--all"))
    with pytest.raises(UserError, match=r"broken\.png"):
        in_process("inspect", tmp_path, "--all")
