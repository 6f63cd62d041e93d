"""Image files, PIL images, and the datasets that hold them."""

import io
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms
from sklearn.datasets import load_sample_images
from sklearn.model_selection import GridSearchCV
from torch import nn
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler

import sklearn_encmmd as mmd
from sklearn_encmmd._data.images import Pictures

from ..oracles import QUICKLY, assert_uniform, make, simulate

QUICK = make("gaussian")


class Items(Dataset):
    def __init__(self, rows, wrap):
        self.rows, self.wrap = rows, wrap

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.wrap(self.rows[index])


@pytest.fixture
def pixels(digits):
    """Two samples of 8 × 6 pixels, the second upside down."""
    images = (15 * digits[0][:80, :, 1:7]).astype(np.uint8)
    return images[:40], images[40:, ::-1]


def write(
    folder, images, save=lambda image, path: image.save(path.with_suffix(".png"))
):
    folder.mkdir(parents=True)
    for place, image in enumerate(images):
        save(Image.fromarray(image), folder / f"{place:03}")
    return folder


def codes(result):
    return [note.code for note in result.notes]


def turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path.with_suffix(".png"), exif=exif)


def transparent(image, path):
    """Store the white pixels as transparent black ones."""
    grey = np.asarray(image)
    both = np.stack([np.where(grey == 255, 0, grey), 255 * (grey < 255)], 2)
    Image.fromarray(both.astype(np.uint8)).save(path.with_suffix(".png"))


SAVED_AS = {
    "upper-case TIFF": lambda image, path: image.save(path.with_suffix(".TIF")),
    "16 bits": lambda image, path: Image.fromarray(
        np.asarray(image).astype(np.uint16) * 257
    ).save(path.with_suffix(".png")),
    "floats": lambda image, path: Image.fromarray(np.float32(image) / 255).save(
        path.with_suffix(".tif")
    ),
    "floats to 255": lambda image, path: image.convert("F").save(
        path.with_suffix(".tif")
    ),
    "32 bits": lambda image, path: image.convert("I").save(path.with_suffix(".tif")),
    "16 bits in 32": lambda image, path: Image.fromarray(np.int32(image) * 257).save(
        path.with_suffix(".tif")
    ),
    "EXIF orientation": turned,
    "truncated EXIF": lambda image, path: image.save(
        path.with_suffix(".png"), exif=b"Exif\0\0MM\0"
    ),
    "damaged profile": lambda image, path: image.save(
        path.with_suffix(".png"), icc_profile=b"none"
    ),
    "transparent": transparent,
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_how_a_file_is_stored_changes_nothing(save, pixels, tmp_path):
    X, Y = (np.where(own > 200, 255, own).astype(np.uint8) for own in pixels)
    expected = mmd.two_sample_test(*(np.float32(own) / 255 for own in (X, Y)), QUICK)
    result = mmd.two_sample_test(
        write(tmp_path / "x", X), write(tmp_path / "y", Y, save), QUICK
    )
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-5)
    assert "resized" not in codes(result)


def test_grey_images_are_the_same_in_files_of_any_mode(digits):
    X, Y = (
        list(map(Image.fromarray, own))
        for own in (15 * digits[0][:80]).astype(np.uint8).reshape(2, 40, 8, 8)
    )
    for old in X, Y:
        new = [image.convert("RGB") for image in Y]
        assert not mmd.two_sample_test(old, new, **QUICKLY).reject


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_every_orientation_is_undone_once(mode, suffix, pixels, tmp_path):
    upright, exif = pixels[0][0], Image.Exif()
    flips = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    for exif[274], stored in enumerate(flips + [rows.T for rows in flips], 1):
        path = tmp_path / f"{exif[274]}{suffix}"
        Image.fromarray(stored).convert(mode).save(path, exif=exif, lossless=True)
        with Image.open(path) as opened:
            pictures = Pictures.of([path, opened], "X")
            for place, header in enumerate(pictures.headers):
                assert header[:2] == (8, 6)
                assert_array_equal(np.asarray(pictures.decode(place))[:, :, 0], upright)


def test_a_webp_with_truncated_exif_is_read(pixels, tmp_path):
    image, path = Image.fromarray(pixels[0][0]), tmp_path / "a.webp"
    image.save(path, lossless=True, exif=b"Exif\0\0MM\0*\0")
    pictures = Pictures.of([path], "X")
    assert pictures.headers[0][:2] == (8, 6)
    assert_array_equal(pictures.decode(0), image.convert("RGB"))


@pytest.mark.parametrize(
    "values", [[-1000, 400], [0, 300], [0, 10**6], [0, 1.5], [0, np.nan]]
)
def test_numbers_on_no_usual_scale_are_refused(values):
    image = Image.fromarray(np.float32([values]))
    with pytest.raises(ValueError, match=r"no usual scale.*Arrays"):
        Pictures.of([image], "X").decode(0)


def display_p3():
    """Return the sRGB profile with the primaries of Display P3, which has the same curves."""
    profile = bytearray(
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    )
    for tag, xyz in [
        (b"rXYZ", (0.51512, 0.24120, -0.00105)),
        (b"gXYZ", (0.29198, 0.69225, 0.04189)),
        (b"bXYZ", (0.15710, 0.06657, 0.78407)),
    ]:
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * v) for v in xyz))
    return bytes(profile)


def test_photographs_in_display_p3_are_those_in_srgb(tmp_path, rng):
    photographs = load_sample_images().images
    corners = rng.integers([2, 390, 600], size=(60, 3))
    crops = [photographs[i][y : y + 32, x : x + 32] for i, y, x in corners]
    profile = display_p3()
    to_p3 = ImageCms.buildTransform(
        ImageCms.createProfile("sRGB"), io.BytesIO(profile), "RGB", "RGB"
    )
    X = write(tmp_path / "x", crops)
    for name, tag in ("tagged", profile), ("untagged", None):
        Y = write(
            tmp_path / name,
            crops,
            lambda image, path, tag=tag: to_p3.apply(image).save(
                path.with_suffix(".png"), icc_profile=tag
            ),
        )
        result = mmd.two_sample_test(X, Y, **QUICKLY)
        assert result.reject == (tag is None)


def test_a_folder_as_people_have_it(pixels, tmp_path, rng):
    def save(image, path):
        image = image.resize(rng.integers(12, 30, 2).tolist())
        mode, suffix = [
            ("RGB", ".JPG"),
            ("RGBA", ".png"),
            ("L", ".jpeg"),
            ("P", ".gif"),
        ][rng.integers(4)]
        image.convert(mode).save(path.with_suffix(suffix))

    old = write(tmp_path / "old", pixels[0], save)
    new = write(tmp_path / "new" / "a class", pixels[1], save).parent
    (old / ".DS_Store").write_bytes(b"\0\1")
    (old / "._000.jpg").write_bytes(b"\0\1")
    (new / "labels.csv").write_text("a,b")
    (new / "features.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    found = mmd.explain_difference(old, new, random_state=0)
    assert found.result.reject
    assert found.result.sample_sizes == (40, 40)
    assert {"resized", "other_files", "images"} <= set(codes(found.result))
    assert [Path(item).stem for item in found.items_y] == [f"{i:03}" for i in range(40)]
    assert any(item in repr(found) for item in found.items_x + found.items_y)
    assert found.attributions.shape[0] == 3
    assert len(mmd.ExamplesDisplay(found, old, new).plot().ax_.images) == 16
    assert mmd.AttributionDisplay(found).plot().ax_.images


FORMS = {
    "paths": lambda paths: paths,
    "generator": lambda paths: (path for path in paths),
    "series": pd.Series,
    "PIL": lambda paths: [Image.open(path).copy() for path in paths],
    "pairs": lambda paths: Items(paths, lambda path: (Image.open(path).copy(), 3)),
    "dicts": lambda paths: Items(paths, lambda path: {"label": 3, "image": path}),
    "loader": lambda paths: DataLoader(paths, 7, collate_fn=lambda own: {"image": own}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_container_gives_the_folders_result(form, pixels, tmp_path):
    folders = [
        write(tmp_path / name, own) for name, own in zip("xy", pixels, strict=True)
    ]
    result = mmd.two_sample_test(
        *(form(sorted(own.iterdir())) for own in folders), QUICK
    )
    assert result.statistic == mmd.two_sample_test(*folders, QUICK).statistic


def test_files_work_in_every_entry_point(pixels, tmp_path):
    X, Y = (write(tmp_path / name, own) for name, own in zip("xy", pixels, strict=True))
    reference = [Image.fromarray(image.T.reshape(8, 6)) for image in pixels[0]]
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh())
    test = make("anisotropic", encoder=network).fit(reference)
    assert test.transform(X).shape == (40, 40)
    mmd.save(test, tmp_path / "test")
    assert (
        mmd.load(tmp_path / "test", network).test(X, Y).statistic
        == test.test(X, Y).statistic
    )
    search = GridSearchCV(QUICK, {"bandwidth": [1e-2, 2]}, cv=2)
    assert search.fit(*mmd.stack_samples(X, Y)).best_params_ == {"bandwidth": 2}
    assert mmd.pairwise_mmd([X, X, Y])[0].argmax() == 2
    options = {"sample_sizes": [20], "n_trials": 4, "random_state": 0}
    of_arrays = mmd.power_curve(*pixels, QUICK, **options).pvalues
    assert mmd.power_curve(X, Y, QUICK, **options).pvalues == pytest.approx(of_arrays)


def test_a_monitor_takes_folders(digits, tmp_path):
    images = (15 * digits[0][:380]).astype(np.uint8)
    monitor = mmd.DriftMonitor(QUICK, random_state=0)
    monitor.fit(write(tmp_path / "baseline", images[:300]))
    assert not monitor.update(write(tmp_path / "same", images[300:340])).alarm
    assert monitor.update(write(tmp_path / "negatives", 255 - images[340:])).alarm


def test_a_folder_for_each_class_raises_no_alarm(digits, tmp_path):
    images = (15 * digits[0][:600]).astype(np.uint8)
    monitor = mmd.DriftMonitor(QUICK, random_state=0)
    monitor.fit(write(tmp_path / "baseline", images[:300]))
    classes = (images[300:, 4, 4] // 60).astype(int)
    for label in np.unique(classes):
        write(tmp_path / "new" / str(label), images[300:][classes == label])
    assert not monitor.update(tmp_path / "new").alarm


def test_colour_is_not_lost_on_a_test_fitted_on_grey(pixels):
    grey = [Image.fromarray(image) for image in pixels[0]]
    X, Y = (
        [Image.fromarray(np.dstack([g, g, g * k])) for g in pixels[1]] for k in (0, 1)
    )
    result = make("gaussian").fit(grey).test(X, Y)
    assert result.reject
    assert result.refitted
    with pytest.raises(ValueError, match="have colour"):
        mmd.DriftMonitor(QUICK).fit(grey).update(X)


def test_bad_images_are_named(pixels, tmp_path):
    X, Y = (write(tmp_path / name, own) for name, own in zip("xy", pixels, strict=True))
    (empty := tmp_path / "empty").mkdir()
    for other, message in [
        (empty, "has no images"),
        (tmp_path / "absent", "does not exist"),
        (Y / "000.png", "is a file"),
        (str(Y), "a single string.*pathlib.Path"),
        (pixels[1], "Pass all of it in one of those forms"),
        ([Y / "000.png", "001.png"], "row 1 is a str"),
        ([Y / "000.png", Y / "gone.png"], "gone.png.* cannot be read"),
    ]:
        with pytest.raises(ValueError, match=message):
            mmd.two_sample_test(X, other, QUICK)
    for content in (Y / "007.png").read_bytes()[:60], b"", b"not an image":
        (Y / "007.png").write_bytes(content)
        with pytest.raises(ValueError, match=r"007\.png.* cannot be read"):
            mmd.two_sample_test(X, Y, QUICK)


def test_names_of_files_are_not_taken_for_sentences_in_silence(pixels, tmp_path):
    folders = [
        write(tmp_path / name, own) for name, own in zip("xy", pixels, strict=True)
    ]
    with pytest.raises(ValueError, match=r"names of image files.*pathlib.Path"):
        mmd.two_sample_test(*(list(map(str, own.iterdir())) for own in folders), QUICK)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda row: {"label": 1, "pixel_values": row, "mask": row * 0},
        lambda row: {"id": "a", "scan": row, "y": 0.5},
        lambda row: (row, {"id": 1}),
    ],
)
@pytest.mark.parametrize("batched", [False, True])
def test_rows_are_found_in_dicts_and_tuples(wrap, batched, data):
    X, Y = (Items(torch.from_numpy(own), wrap) for own in data[1:])
    if batched:
        X, Y = DataLoader(X, 8), DataLoader(Y, 8)
    expected = mmd.two_sample_test(*data[1:], QUICK).statistic
    assert mmd.two_sample_test(X, Y, QUICK).statistic == expected


def test_an_ambiguous_dict_is_refused(data):
    with pytest.raises(ValueError, match=r"keys \['a', 'b'\]"):
        mmd.two_sample_test(Items(data[1], lambda row: {"a": row, "b": row}), data[2])


def test_row_numbers_of_a_shuffling_loader_are_its_datasets(data):
    _, X, Y = data
    expected = mmd.explain_difference(X, Y, QUICK)
    found = mmd.explain_difference(X, DataLoader(Y, 8, shuffle=True), QUICK)
    assert_array_equal(found.typical_of_y, expected.typical_of_y)
    assert_allclose(found.witness_y, expected.witness_y)
    with pytest.raises(
        ValueError, match="Y is a DataLoader that draws its rows at random"
    ):
        mmd.explain_difference(X, DataLoader(Y, sampler=SubsetRandomSampler(range(9))))


def smooth_images(rng, count):
    coarse = torch.from_numpy(rng.random((count, 1, 4, 4)))
    return nn.functional.interpolate(coarse, size=16, mode="bilinear")[:, 0].numpy()


@pytest.mark.parametrize(
    "size", [(1, 1), (3, 3), (1, 9)], ids=["dead", "stamp", "scratch"]
)
def test_small_defects_at_random_places_are_found(size, rng):
    X, Y = smooth_images(rng, 150), smooth_images(rng, 150)
    for image, (top, left) in zip(Y, rng.integers(7, size=(15, 2)), strict=False):
        image[top : top + size[0], left : left + size[1]] = 1
    found = mmd.explain_difference(X, Y, mmd.ViewMMDTest("defects"), random_state=0)
    assert found.result.pvalue <= 0.01
    assert np.mean(found.typical_of_y[:10] < 15) >= 0.8


@pytest.mark.slow
def test_the_level_of_the_defects_view(digits):
    def trial(rng, seed):
        rows = rng.permutation(digits[0])
        test = mmd.ViewMMDTest("defects", n_permutations=99)
        return mmd.two_sample_test(
            rows[:30], rows[30:130], test, random_state=seed
        ).pvalue

    assert_uniform(simulate(trial, 600))
