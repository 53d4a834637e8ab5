"""The words that name a part of a data set, and not a class. docs/data.md lists them."""

import re

from mixmatch_jax.support.text import MISSING

SPLITS = {
    word: split
    for split, words in {
        "train": "train training trainval",
        "labeled": "labeled labelled",
        "unlabeled": "unlabeled unlabelled",
        "validation": "val valid validation dev",
        "test": "test testing eval evaluation holdout",
        "prediction": "pred predict prediction predictions inference",
    }.items()
    for word in words.split()
}
IMAGES = {"jpegimages", "data", "dataset", "files", "pics"} | {
    word + ending for word in ("image", "img", "photo", "picture") for ending in ("", "s")
}
MASKS = {"labels", "gt", "groundtruth", "thumbnails"} | {
    word + ending for word in ("mask", "annotation", "segmentation") for ending in ("", "s")
}
FILLERS = IMAGES | {"set", "split", "folder", "dir", "seg"}
NO_LABEL = frozenset({*MISSING, "-1", "unlabeled", "unlabelled"})


def words_in(name: str) -> list[str]:
    """Returns a name's words in lower case, without its digits.

    >>> words_in("trainLabels_2019"), words_in("seg-TEST")
    (['train', 'labels'], ['seg', 'test'])
    """
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())


def split_named_by(name: str) -> str:
    """Returns the one split that a name's words give, or "". Unlabelled goes before any other."""
    named = {SPLITS[word] for word in words_in(name) if word in SPLITS}
    if len(named) > 1:
        named -= {"labeled"}
    return "unlabeled" if "unlabeled" in named and "test" not in named else named.pop() if len(named) == 1 else ""
