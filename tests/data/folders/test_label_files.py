import pytest

from mixmatch_jax import UserError
from tests.pictures import listed


@pytest.mark.parametrize(
    "labels",
    [
        "file,label\nimages/1.jpg,cat\nimages/2.jpg,dog\n",
        "1.jpg,cat\n2.jpg,dog\n3.jpg,\n",
        ",number,breed,set\n1,2,dog,train\n2,1,cat,train\n3,3,Unlabeled,train\n",
        "\ufeffMy labels\r\n\r\nClass;Filename;Who\r\ncat;IMAGES\\1.JPG;me\r\n;;\r\n dog ;./images/2.jpg;me\r\n",
        "file;label;time\n1.jpg;cat;2,1\n2.jpg;dog;1,3\n",
        "file,cat,dog,Remarks\n1.jpg,1.00E+00,0,blurred\n2.jpg,0.0,1E+00,\n",
        "id\tbreed\n1\tcat\n2\tdog\n3\tNA\n",
        ",image,label\n1,2.jpg,dog\n2,/old/photos/images/1.jpg,cat\n3,2.jpg,Dog\n",
    ],
)
def test_label_files_as_people_save_them(tmp_path, labels):
    expected = {"images/1.jpg": "cat", "images/2.jpg": "dog", "images/3.jpg": ""}
    assert listed(tmp_path, *expected, labels=labels) == (expected, {})


def test_a_label_file_adds_to_class_folders_and_can_name_the_split(tmp_path):
    labels = "input,label,split\nphotos/unlabeled/c.jpg,CAT,\nunlabeled/d.jpg,'=dog,test\n"
    train, test = listed(tmp_path, "cat/a.jpg", "=dog/b.jpg", "unlabeled/c.jpg", "unlabeled/d.jpg", labels=labels)
    assert (train, test) == (
        {"cat/a.jpg": "cat", "=dog/b.jpg": "=dog", "unlabeled/c.jpg": "cat"},
        {"unlabeled/d.jpg": "=dog"},
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("gone.jpg,cat\na/1.jpg,dog\n", "line 1: 'gone.jpg' is no image"),
        ("file,label\n1.jpg,cat\n", "could be a/1.jpg or b/1.jpg"),
        ("a/1.jpg,cat\na/1.jpg,dog\n", "line 1 and .* line 2 give a/1.jpg different labels"),
        ("file,color,size\na/1.jpg,red,big\n", "which column"),
        ("file,label\na/1.jpg,cat,tabby\n", "more cells than the header"),
        ('a/1.jpg,"cat\nb/1.jpg,dog\n', "never closed"),
        ("gone,cat\na/1,cat\n", "'gone' is no image"),
        ("a/1.jpg,cat,train\na/1.jpg,cat,test\n", "different splits"),
        ("file,label\nx.jpg,cat\n", "names none of the images"),
        ("file,tags\na/1.jpg,sun sea\nb/1.jpg,sea sun\n", "several tags"),
        ("file,tags\na/1.jpg,sun;sea\nb/1.jpg,sea\n", "several tags"),
        ("file,sun,sea\na/1.jpg,1,1\nb/1.jpg,0,1\n", "takes one label"),
    ],
)
def test_a_doubtful_label_file_is_refused(tmp_path, labels, message):
    with pytest.raises(UserError, match=message):
        listed(tmp_path, "a/1.jpg", "b/1.jpg", labels=labels)


def test_a_few_new_labels_cost_no_class_its_folder(tmp_path):
    train, _ = listed(tmp_path, "train/1.0/a.jpg", "train/bird/b.jpg", "loose.jpg", labels="loose.jpg,1")
    assert train["train/bird/b.jpg"] == "bird"
    assert train["loose.jpg"] == train["train/1.0/a.jpg"]


def test_a_correction_changes_only_its_own_image(tmp_path):
    classes = {f"{name}/{name}{n}.jpg": name for name in ("cat", "dog", "eel") for n in range(3)}
    train, _ = listed(tmp_path, *classes, labels="file,label\ncat/cat0.jpg,dog\n")
    assert train == classes | {"cat/cat0.jpg": "dog"}


@pytest.mark.parametrize(
    ("labels", "flag", "value", "expected"),
    [
        ("before,after,label\n1.jpg,2.jpg,cat\n2.jpg,1.jpg,dog\n", "file_column", "After", ["dog", "cat"]),
        ("file,color,size\n1.jpg,red,big\n2.jpg,tan,wee\n", "label_column", "size", ["big", "wee"]),
        ("1.jpg,red,big\n2.jpg,tan,wee\n", "label_column", "2", ["red", "tan"]),
        ("1.jpg,blé\n2.jpg,maïs\n".encode("cp1252"), "encoding", "cp1252", ["blé", "maïs"]),
    ],
)
def test_two_readings_stop_until_the_flag_settles_them(tmp_path, labels, flag, value, expected):
    with pytest.raises(UserError, match=f"--{flag}"):
        listed(tmp_path, "1.jpg", "2.jpg", labels=labels)
    assert list(listed(tmp_path, **{flag: value})[0].values()) == expected


def test_numbered_folders_beside_a_table_may_be_batches(tmp_path):
    (tmp_path / "skin_metadata.csv").write_text("image_id,dx\na,mole\nb,wart\nc,mole\n")
    with pytest.raises(UserError, match="--class_depth 1 for the first, or --label_column"):
        listed(tmp_path, "part_1/a.jpg", "part_1/b.jpg", "part_2/c.jpg")
    assert list(listed(tmp_path, label_column="dx")[0].values()) == ["mole", "wart", "mole"]
    assert list(listed(tmp_path, class_depth=1)[0].values()) == ["part_1", "part_1", "part_2"]
    with pytest.raises(UserError, match="Did you mean dx"):
        listed(tmp_path, label_column="dxx")


@pytest.mark.parametrize(
    ("files", "train", "test"),
    [
        (
            {"train.csv": "id,kind\n1,cat\n2,dog", "test.csv": "id,night\n3,0\n4,1"},
            "1.jpg:cat 2.jpg:dog",
            "3.jpg 4.jpg",
        ),
        ({"_classes.csv": "filename,split,target\n1.jpg,1,0\n2.jpg,0,1"}, "1.jpg:split 2.jpg:target", ""),
        ({"predictions.csv": "file,label\n1.jpg,dog"}, "cat/1.jpg:cat dog/2.jpg:dog", ""),
        ({"metadata.csv": "file,label\n1.jpg,0\n2.jpg,1"}, "cat/1.jpg:cat dog/2.jpg:dog dog/3.jpg:dog", ""),
    ],
)
def test_no_other_column_or_file_is_taken_for_the_labels(tmp_path, files, train, test):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    expected = dict(each.split(":") for each in train.split())
    assert listed(tmp_path, *expected, *(f"test/{name}" for name in test.split())) == (expected, {})
