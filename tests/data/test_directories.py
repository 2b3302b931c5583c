import pytest

from semisup.data.directories import scan_image_directory


def scan_files(root, names, checks_task=True):
    """Return `split/label` for each of the space-separated `names` that is read, in their order."""
    paths = [root / (name if "." in name[1:] else f"{name}/1.png") for name in names.split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    images = scan_image_directory(root, uses_labels=True, checks_task=checks_task).set_index("path")
    return " ".join("{split}/{label}".format(**images.loc[path]) for path in paths if path in images.index)


@pytest.mark.parametrize(
    "splits",
    [
        "train val test",
        "Training Validation Testing",
        "train_set valid_set test_set",
        "trainset dev holdout",
        "train2017 val2017 test1",
        "TrainImages ValImages TestImages",
    ],
)
def test_split_spellings(splits, tmp_path):
    names = " ".join(f"{split}/{label}" for split in splits.split() for label in ("a", "b"))
    assert scan_files(tmp_path, names) == "train/a train/b validation/a validation/b test/a test/b"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train/a train/unsup test/a test/unsup", "train/a train/ test/a train/"),
        ("train/a train/b test unlabeled 1.png", "train/a train/b train/ train/ train/"),
        ("train/a train/b test/images", "train/a train/b train/"),
        ("train/a train/b test/A", "train/a train/b test/A"),
        ("labeled/a labeled/b unlabeled/batch1", "train/a train/b train/"),
        ("train/labeled/a train/labeled/b train/unlabeled", "train/a train/b train/"),
        ("seg_train/seg_train/a seg_test/seg_test/a", "train/a test/a"),
        ("a/train a/test b/train unsup", "train/a test/a train/b train/"),
        ("train/train train/bus test/train", "train/train train/bus test/train"),
        ("train bus car", "train/train train/bus train/car"),
        ("valid invalid", "train/valid train/invalid"),
        ("a unsup unlabeled_images Unlabelled-Data no_label", "train/a train/ train/ train/ train/"),
        ("labeled_bottle unlabeled_bottle", "train/labeled_bottle train/unlabeled_bottle"),
        ("a a/@eaDir/1.png/thumb.jpg @eaDir #recycle $RECYCLE.BIN/1.png __MACOSX/a @user", "train/a train/@user"),
        ("mask no_mask", "train/mask train/no_mask"),
        ("with_mask_images without_mask_images", "train/with_mask_images train/without_mask_images"),
        ("train masks cars", "train/train train/masks train/cars"),
        ("a/images a/boxes.txt b/images a/clip.mov", "train/a train/b"),
    ],
)
def test_layouts(names, expected, tmp_path):
    assert scan_files(tmp_path, names) == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("images masks", "images/ beside masks/.*segmentation"),
        ("train/images train/labels/1.txt", "images/ beside labels/.*detection"),
        ("images/train labels/train/1.txt", "images/ beside labels/"),
        ("JPEGImages Annotations/1.xml", "JPEGImages/ beside Annotations/"),
        ("train_images train_masks", "train_images/ beside train_masks/"),
        ("train trainannot", "train/ beside trainannot/"),
        ("a/1.png a/1_mask.png", "1_mask.png beside"),
        ("train/a train/b extra", "splits 'train', but also images in 'extra'"),
        (" ".join(["a/cover.jpg", *(f"a/{number}.wav" for number in range(5))]), "audio files"),
    ],
)
def test_other_layouts_are_refused_unless_the_task_is_named(names, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        scan_files(tmp_path, names)
    assert scan_files(tmp_path, names, checks_task=False)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train/a train/b test/a extra", "but also images in 'extra'"),
        ("a/1.flac b/2.flac", "audio files"),
        ("a/1.MP4", "video files"),
        ("train.conllu", "sequence tagging"),
        ("data.csv", r"name that file, such as .*data\.csv"),
    ],
)
def test_unusable_directories_are_always_refused(names, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        scan_files(tmp_path, names, checks_task=False)
