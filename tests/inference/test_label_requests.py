import numpy as np
import pytest
from etils import epath

from mixmatch_jax import UserError
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.inference.label_requests import request_labels
from mixmatch_jax.inference.picking import Candidates, Scored


def ask(path, count=2, **reading):
    """The doubt falls from pics/0.png to pics/9.png."""
    first = 0.5 + np.arange(1, 11) / 25
    batch = Scored([f"pics/{number}.png" for number in range(10)], np.stack([first, 1 - first], 1))
    request_labels(epath.Path(path), [batch, batch], ["=a", "b"], count, Reading(**reading))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "labels.csv"


def test_a_new_file_has_a_header_and_a_second_request_goes_on_below(path):
    ask(path, 1)
    ask(path, 1)
    lines = ["input,label,suggestion,confidence", "pics/0.png,,'=a,0.540000", "pics/1.png,,'=a,0.580000"]
    assert path.read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("before", "added", "encoding"),
    [
        ("file,label\npics/0.png,blé\nother/x.png,b\n", "pics/1.png,\npics/2.png,\n", "utf-8"),
        ("\ufeffMy labels\r\n\r\nLabel;Image\r\nblé;PICS\\1.PNG", "\r\n;pics/0.png\r\n;pics/2.png\r\n", "utf-8"),
        ("\ufeffid\tclass\tnotes\n0\tblé\t\n2\tb\tsure\n", "pics/1.png\t\t\npics/3.png\t\t\n", "utf-16-le"),
        ("id,label\n51,cat\n52,dog\n", "pics/0.png,\npics/1.png,\n", "utf-8"),
        ("Input;Label\n", "pics/0.png;\npics/1.png;\n", "utf-8"),
        ("other/x.png,blé\n", "pics/0.png,\npics/1.png,\n", "cp1252"),
    ],
)
def test_rows_are_added_in_the_files_own_form_and_nothing_in_it_changes(path, before, added, encoding):
    path.write_bytes(before.encode(encoding))
    ask(path, encoding="cp1252" * (encoding == "cp1252"))
    assert path.read_bytes().decode(encoding) == before + added


@pytest.mark.parametrize("text", ["input,label,confidence\npics/0.png,b,0.9\n", "year,sales\n2020,400\n"])
def test_any_other_file_is_left_alone(path, text):
    (path := path.with_name("mine.csv")).write_text(text)
    with pytest.raises(UserError, match="is no label file"):
        ask(path)
    assert path.read_text() == text


def test_a_row_is_known_without_its_file_and_after_its_file_has_moved(path):
    path.write_text("input,label\nx_train[0],a\n/old/place/Q.npz:x_train[1],\n")
    batch = Scored([f"q.npz:x_train[{row}]" for row in range(3)], np.full((3, 2), 0.5))
    request_labels(epath.Path(path), [batch], ["a", "b"], 3, Reading())
    assert path.read_text().splitlines()[3:] == ["q.npz:x_train[2],"]


def test_the_picks_reach_the_classes_that_have_no_label_and_pass_over_a_lone_outlier(rng):
    classes = np.repeat(np.arange(5), [3000, 2000, 60, 40, 1])
    vectors = np.float32(
        np.eye(8)[classes] * np.where(classes == 4, 2, 1)[:, None] + rng.normal(0, 0.05, (len(classes), 8))
    )
    first = np.where(classes < 2, rng.uniform(0.5, 1, len(classes)), 0.999)  # As sure of strangers as a network is.
    batches = [
        Scored(list(map(str, part)), np.stack([first[part], 1 - first[part]], 1), vectors[part])
        for part in np.array_split(np.arange(len(classes)), 7)
    ]
    picks = Candidates.of(batches).pick(6, np.zeros(len(classes), bool), vectors[[0, 3000]])
    assert len(set(picks)) == 6
    assert {2, 3} <= set(classes[picks]) <= {0, 1, 2, 3}
    assert first.argmin() in picks
