import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixmatch_jax import Dataset, UserError
from mixmatch_jax.data import make_split, open_source
from tests.helpers import FIXTURES


def with_labels(labels):
    return Dataset.from_arrays(np.zeros((len(labels), 1)), labels)


def digest(indices):
    return hashlib.sha256(",".join(map(str, indices)).encode()).hexdigest()


def test_cifar10_splits_are_the_authors(cifar10_path):
    dataset = open_source(cifar10_path)
    for official in json.loads((FIXTURES / "official_splits.json").read_text()):
        options = dict(labels=official["labels"], seed=official["split_seed"])
        split = make_split(dataset, validation=5000, **options)
        assert digest(split.labeled) == official["labeled_sha256"]
        assert digest(split.validation) == official["validation_5000_sha256"]
        assert make_split(dataset, validation=8, **options).validation.tolist() == sorted(official["rest_first"])


def test_one_generator_shuffles_the_classes_in_turn():
    labels = np.arange(30) % 3
    generator, expected = np.random.RandomState(5), []
    for label in range(3):
        members = np.flatnonzero(labels == label)
        generator.shuffle(members)
        expected += members[:2].tolist()
    assert make_split(with_labels(labels), labels=6, seed=5).labeled.tolist() == sorted(expected)


def test_the_greedy_rule_by_hand():
    # Shares 1 and 1/3: class 0, class 1, then class 0 until it has three times as many.
    split = make_split(with_labels([0] * 9 + [1] * 3), labels=4, validation=2, seed=0)
    assert (split.labeled.tolist(), split.validation.tolist()) == ([0, 1, 2, 9], [3, 10])


@given(sizes=st.lists(st.integers(1, 30), min_size=2, max_size=6), seed=st.integers(0, 99), data=st.data())
def test_the_parts_are_disjoint_and_every_class_is_labelled(sizes, seed, data):
    labels = np.concatenate([np.repeat(np.arange(len(sizes)), sizes), [-1, -1]])
    count = data.draw(st.none() | st.integers(len(sizes), sum(sizes)))
    validation = data.draw(st.integers(0, sum(sizes) - (count or len(sizes))))
    split = make_split(with_labels(labels), labels=count, validation=validation, seed=seed)
    assert sorted(np.concatenate(split)) == list(range(len(labels)))
    assert (len(split.labeled), len(split.validation)) == (count or sum(sizes) - validation, validation)
    assert set(labels[split.labeled]) == set(range(len(sizes)))
    assert -1 not in labels[split.validation]


def test_with_nothing_left_over_the_labelled_rows_serve_as_unlabelled():
    assert make_split(with_labels([0, 1, 1]), labels=None).unlabeled.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("labels", "message"), [(1, "cannot cover 2 classes"), (4, "has 3 labelled examples")])
def test_impossible_counts_are_refused(labels, message):
    with pytest.raises(UserError, match=message):
        make_split(with_labels([0, 1, 1, -1]), labels=labels)
