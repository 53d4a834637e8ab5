"""Makes data sets in their original formats, and feeds them to TFDS's stock builders without a network.

Run as a program, it decodes each source in a folder of archives, as the product's child process would.
"""

import functools
import gzip
import hashlib
import io
import re
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.io import savemat

from mixmatch_jax.data.tfds.cache import cache_folder
from mixmatch_jax.data.tfds.decode import decode
from mixmatch_jax.support.cache import cached


def write_tar(path, files):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def cifar_records(images, *labels):
    return np.column_stack([*labels, images.transpose(0, 3, 1, 2).reshape(len(images), -1)]).astype(np.uint8).tobytes()


def names(count):
    return "\n".join(f"class{number}" for number in range(count)).encode()


def write_cifar10(folder, x_train, y_train, x_test, y_test):
    parts = zip(np.array_split(x_train, 5), np.array_split(y_train, 5), strict=True)
    files = {f"data_batch_{number}.bin": cifar_records(*part) for number, part in enumerate(parts, 1)}
    files |= {"test_batch.bin": cifar_records(x_test, y_test), "batches.meta.txt": names(10)}
    write_tar(folder / "cifar-10-binary.tar.gz", {f"cifar-10-batches-bin/{name}": data for name, data in files.items()})


def write_cifar100(folder, x_train, y_train, x_test, y_test):
    files = {"coarse_label_names.txt": names(20), "fine_label_names.txt": names(100)}
    files["train.bin"] = cifar_records(x_train, y_train // 5, y_train)
    files["test.bin"] = cifar_records(x_test, y_test // 5, y_test)
    write_tar(folder / "cifar-100-binary.tar.gz", {f"cifar-100-binary/{name}": data for name, data in files.items()})


def write_svhn(folder, **splits):
    """Labels count from 0 here, and from 1 in the files."""
    for split, (images, labels) in splits.items():
        savemat(folder / f"{split}_32x32.mat", {"X": images.transpose(1, 2, 3, 0), "y": labels[:, None] + 1})


def write_stl10(folder, folds, **splits):
    files = {
        "class_names.txt": names(10),
        "fold_indices.txt": "".join(f"{' '.join(map(str, f))} \n" for f in folds).encode(),
    }
    for split, (images, labels) in splits.items():
        files[f"{split}_X.bin"] = images.transpose(0, 3, 2, 1).tobytes()
        files[f"{split}_y.bin"] = (labels + 1).astype(np.uint8).tobytes()
    write_tar(folder / "stl10_binary.tar.gz", {f"stl10_binary/{name}": data for name, data in files.items()})


def write_fashion_mnist(folder, **splits):
    for split, (images, labels) in splits.items():
        for kind, array in {"images-idx3": images[..., 0], "labels-idx1": labels.astype(np.uint8)}.items():
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            (folder / f"{split}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


def write_flowers(folder, pictures):
    """tf_flowers has JPEG files of any size, in five class folders, and no test split."""
    files, classes = {}, ["dandelion", "daisy", "tulips", "sunflowers", "roses"]
    for number, picture in enumerate(pictures):
        picture.save(jpeg := io.BytesIO(), "jpeg")
        files[f"flower_photos/{classes[number % 5]}/{number}.jpg"] = jpeg.getvalue()
    write_tar(folder / "flower_photos.tgz", files)


def expect_local_checksums(tfds, name, manual_dir):
    """TFDS takes an archive from its manual folder, provided that the checksum is the one on record."""
    kind = tfds.builder_cls(name)
    local = {}
    for url, official in kind.url_infos.items():
        contents = (manual_dir / official.filename).read_bytes()
        local[url] = type(official)(len(contents), hashlib.sha256(contents).hexdigest(), official.filename)
    return mock.patch.object(kind, "url_infos", local)


def main(data_dir, file_format, *sources):
    import tensorflow_datasets as tfds

    for source in sources:
        name = re.split("[+@]", source)[0]
        with expect_local_checksums(tfds, name, Path(data_dir) / "downloads" / "manual"):
            if file_format != "ours":  # As another program may have prepared it, in several shards.
                config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3)
                tfds.builder(name).download_and_prepare(download_config=config, file_format=file_format)
            else:
                cached(cache_folder(source), functools.partial(decode, source), lambda _: None)


if __name__ == "__main__":
    main(*sys.argv[1:])
