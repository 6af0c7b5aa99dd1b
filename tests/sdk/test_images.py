import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

import sdk
from sdk.images import open_picture

STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def photo(photos):
    return Image.open(photos["obama_1"]).copy()


def saved(image, format_name, **options):
    file = io.BytesIO()
    image.save(file, format_name, **options)
    return file.getvalue()


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(photo, likeness, format_name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(photo.transpose(STORED_AS[orientation]), format_name, exif=exif)
    for image in (data, Image.open(io.BytesIO(data))):
        assert sdk.detect(image)[0].box == pytest.approx(sdk.detect(photo)[0].box, abs=5)
        assert likeness(image) > 0.95


@pytest.mark.parametrize(
    ("mode", "format_name"),
    [
        *[("L", "JPEG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG")],
        *[("P", "GIF"), ("RGB", "BMP"), ("RGB", "TIFF"), ("RGBA", "WEBP"), ("RGB", "PPM"), ("L", "PPM")],
    ],
)
def test_formats_under_a_wrong_non_ascii_name(photo, likeness, tmp_path, mode, format_name):
    path = tmp_path / "照片 é.jpg"
    path.write_bytes(saved(photo.quantize() if mode == "P" else photo.convert(mode), format_name))
    assert likeness(path) > 0.95
    assert likeness(str(path)) == likeness(path.read_bytes())


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_deep_files_and_arrays(portrait, likeness, bits, suffix):
    deep = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY).astype(np.uint16) << (bits - 8)
    assert likeness(cv2.imencode(suffix, deep)[1].tobytes()) > 0.98
    assert likeness(deep) > 0.98


def test_16_bit_colour_and_progressive_files(portrait, photo, likeness):
    assert likeness(cv2.imencode(".png", portrait.astype(np.uint16) * 257)[1].tobytes()) > 0.98
    assert likeness(saved(photo, "JPEG", progressive=True)) > 0.97


def test_a_face_under_transparent_pixels_is_not_in_the_picture(photo):
    hidden = photo.convert("RGBA")
    hidden.putalpha(0)
    assert sdk.detect(saved(hidden, "PNG")) == []


def test_array_layouts(portrait, likeness):
    grey = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)
    bgrx = np.dstack([portrait, np.zeros_like(grey)])
    for array in (grey, grey[..., None], bgrx, np.asfortranarray(portrait), np.repeat(portrait, 2, axis=1)[:, ::2]):
        assert likeness(array) == likeness(portrait) > 0.98


def test_a_large_jpeg_is_decoded_small_until_more_is_needed(photo):
    picture = open_picture(saved(photo.resize((3200, 4000)), "JPEG"))
    assert (picture.width, picture.height) == (3200, 4000)
    assert picture.pixels(0.05).shape == (1000, 800)
    assert picture.pixels(0.4).shape == (2000, 1600)
    assert picture.pixels(3).shape == (4000, 3200)


def test_a_large_jpeg_is_decoded_once_when_small_faces_are_wanted(photo, monkeypatch):
    data, draft, sizes = saved(photo.resize((1600, 2000)), "JPEG"), JpegImageFile.draft, []
    monkeypatch.setattr(JpegImageFile, "draft", lambda image, *args: sizes.append(args) or draft(image, *args))
    assert sdk.detect(data, min_face=20)
    assert len(sizes) == 1


def test_a_large_truncated_jpeg_fails_alone(photo):
    data = saved(photo.resize((1600, 2000)), "JPEG")
    images, recognizer = [data[: len(data) // 2], data], sdk.Recognizer()
    with sdk.Gallery() as gallery:
        assert gallery.enroll_many({"Ada": images}) and gallery.photo_counts() == {"Ada": 1}
        for bad, good in (recognizer.embed_many(images), recognizer.identify_many(images, gallery)):
            assert isinstance(bad, sdk.ImageError) and "truncated" in str(bad)
            assert not isinstance(good, sdk.Error)


def test_threads_that_share_a_jpeg_each_get_the_detail_they_ask_for(photo):
    data, scales = saved(photo.resize((1920, 2400)), "JPEG"), (1, 0.5, 1, 0.5)
    with ThreadPoolExecutor(len(scales)) as pool:
        for _ in range(5):
            picture = open_picture(data)
            assert all(
                len(pixels) >= 2400 * s for pixels, s in zip(pool.map(picture.pixels, scales), scales, strict=True)
            )


def test_a_200_megapixel_photo(photo, likeness):
    canvas = Image.new("L", (16320, 12240))
    canvas.paste(photo.convert("L").resize((photo.width * 16, photo.height * 16)), (4000, 1000))
    limit = Image.MAX_IMAGE_PIXELS
    assert likeness(saved(canvas, "JPEG")) > 0.88
    assert limit == Image.MAX_IMAGE_PIXELS


def bomb():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(9999)))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ("missing.jpg", "'missing.jpg' does not exist"),
        (".", "cannot be read"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "not an image in a supported format"),
        (bomb(), "250 megapixels"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "250 megapixels"),
        (None, "None"),
        (7, "int"),
        (np.zeros((0, 0, 3), np.uint8), "empty"),
        (Image.new("L", (0, 0)), "empty"),
        (np.zeros((64, 64, 3), np.float32), "float32"),
        (Image.new("F", (64, 64)), "float"),
        (np.zeros((3, 64, 64), np.uint8), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(image, cause):
    with pytest.raises(sdk.ImageError, match=cause):
        sdk.embed(image)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.9])
def test_truncated_files(photo, format_name, share):
    data = saved(photo, format_name)
    with pytest.raises(sdk.ImageError, match="truncated"):
        sdk.embed(data[: max(int(len(data) * share), 20)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "GIF"])
def test_damage_never_escapes_as_another_exception(photo, format_name):
    rng = np.random.default_rng(0)
    damaged = np.tile(np.frombuffer(saved(photo.reduce(4), format_name), np.uint8), (30, 1))
    damaged[np.arange(30)[:, None], rng.integers(300, size=(30, 3))] = rng.integers(256, size=(30, 3))
    results = list(sdk.embed_many(row.tobytes() for row in damaged))
    assert all(isinstance(result, sdk.Error) or np.isfinite(result).all() for result in results)
