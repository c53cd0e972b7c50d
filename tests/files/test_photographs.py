import io
import json

import numpy as np
import pytest
from PIL import Image

from pynq_mmul.files.folders import expand_folders
from pynq_mmul.files.photographs import Fitting
from tests.photographs import scene

PIXELS = scene(0, 24, 40)
IMAGE = Image.fromarray(PIXELS)
GREY = np.array(IMAGE.convert("L"))
WHOLE = Fitting("stretch", 24, 40)
# How a camera stores a picture under each value of EXIF's orientation.
STORED = {
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.transpose(1, 0, 2),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(PIXELS, -1),
}


def difference(found, wanted):
    assert found.dtype == np.uint8
    return np.abs(found.astype(int) - wanted).mean()


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("plain.png", IMAGE, {}),
        ("progressive.JPG", IMAGE, {"progressive": True, "quality": 95}),
        ("print.jpeg", IMAGE.convert("CMYK"), {"quality": 95}),
        ("opaque.png", IMAGE.convert("RGBA"), {}),
        ("palette.png", IMAGE.quantize(), {}),
        ("misnamed.jpg", IMAGE, {"format": "PNG"}),
        ("moving.gif", IMAGE, {"save_all": True, "append_images": [IMAGE.rotate(90)]}),
        ("web.webp", IMAGE, {"lossless": True}),
        ("paint.bmp", IMAGE, {}),
        ("scan.tif", IMAGE, {}),
    ],
)
def test_files_as_people_save_them(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    assert difference(WHOLE.apply(tmp_path / name), PIXELS) < 4


@pytest.mark.parametrize("values", [GREY, GREY * np.uint16(257), np.dstack([GREY, np.full_like(GREY, 255)])])
def test_grey_of_8_or_16_bits_or_with_alpha(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "grey.png")
    np.testing.assert_array_equal(WHOLE.apply(tmp_path / "grey.png"), np.dstack([GREY] * 3))


@pytest.mark.parametrize("orientation", STORED)
def test_exif_turns_a_photograph_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    assert difference(WHOLE.apply(tmp_path / "phone.jpg"), PIXELS) < 4


def test_what_is_transparent_is_white(tmp_path):
    alpha = np.repeat(np.uint8([[0] * 20 + [255] * 20]), 24, 0)
    Image.fromarray(np.dstack([PIXELS, alpha])).save(tmp_path / "cut out.png")
    np.testing.assert_array_equal(
        WHOLE.apply(tmp_path / "cut out.png"), np.where(alpha[..., None], PIXELS, 255)
    )


def test_a_large_jpeg_gives_what_its_pixels_give(tmp_path):
    large = scene(1, 900, 1201)
    Image.fromarray(large).save(tmp_path / "large.jpg", quality=95)
    assert difference(WHOLE.apply(tmp_path / "large.jpg"), WHOLE.apply(large)) < 1.5


def test_the_three_fits():
    np.testing.assert_array_equal(Fitting("crop", 24, 24).apply(IMAGE), PIXELS[:, 8:32])
    boxed = np.pad(PIXELS, [(8, 8), (0, 0), (0, 0)], constant_values=114)
    np.testing.assert_array_equal(Fitting("letterbox", 40, 40).apply(PIXELS), boxed)
    assert difference(Fitting("stretch", 24, 20).apply(IMAGE), PIXELS.reshape(24, 20, 2, 3).mean(2)) < 1
    for fit in "crop", "letterbox", "stretch":
        assert Fitting(fit, 8, 8).apply(np.zeros((1, 500, 3), np.uint8)).shape == (8, 8, 3)


def test_a_bad_file_is_named(tmp_path):
    IMAGE.save(whole := io.BytesIO(), "JPEG")
    for content in b"", b"<html>Not found</html>", whole.getvalue()[:-150], whole.getvalue()[:100]:
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.jpg: "):
            WHOLE.apply(tmp_path / "bad.jpg")
    with pytest.raises(ValueError, match="must be uint8"):
        WHOLE.apply(PIXELS / 255)


def test_a_folder_gives_its_photographs_in_order(tmp_path):
    wanted = ["B.JPG", "a.png", "cats/c.heic"]
    for name in *wanted, "._a.png", "Thumbs.db", "labels.txt", ".ipynb_checkpoints/a.png", "old.png/x.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert expand_folders([tmp_path, "z.jpg"]) == [*(str(tmp_path / name) for name in wanted), "z.jpg"]


def test_the_stored_record():
    def read(text):
        return Fitting.from_metadata({"pynq_mmul.photographs": text}, 2, 3)

    assert read('{"version": 1, "fit": "letterbox"}') == Fitting("letterbox", 2, 3)  # as it was first written
    assert Fitting.from_metadata(WHOLE.to_metadata(), 24, 40) == WHOLE
    assert Fitting.from_metadata({}, 2, 3).fit == "crop"
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        read(json.dumps({"version": 2}))
    for damaged in "crop", "[]", '{"version": 1}', '{"version": 1, "fit": "zoom"}':
        with pytest.raises(ValueError, match="damaged"):
            read(damaged)
