"""Turns whatever the caller calls an image into upright 8-bit pixels, decoding no more than is asked for."""

from __future__ import annotations

import io
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, Literal, TypeAlias

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from sdk.errors import Error, ImageError

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray
Channels: TypeAlias = Literal["grey", "bgr"]

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")

# Entropy decoding costs the same at every reduction, so a second decode costs as much as the first.
# This many pixels on the shorter side are enough to align almost any subject from the first one.
_FIRST_DECODE_SIDE = 480

_READ_SIZE = 65536  # A small file takes one read. Each system call hands the GIL to another picture.

_raising_limit = threading.Lock()

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_CONVERSIONS = {
    (3, "grey"): cv2.COLOR_BGR2GRAY,
    (4, "grey"): cv2.COLOR_BGRA2GRAY,
    (1, "bgr"): cv2.COLOR_GRAY2BGR,
    (4, "bgr"): cv2.COLOR_BGRA2BGR,
}


class Picture:
    """An upright picture of `width` × `height` pixels, called `name` in messages."""

    def __init__(self, name: str, pixels: np.ndarray) -> None:
        self.name = name
        self.height, self.width = pixels.shape[:2]
        self._pixels = pixels

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        """The whole picture, at no less than `scale` of its full resolution."""
        return self._pixels


class _Jpeg(Picture):
    """A JPEG, decoded at the coarsest of 1/8, 1/4, 1/2 and full size that serves the requests so far."""

    def __init__(self, name: str, image: JpegImagePlugin.JpegImageFile, file: BinaryIO, channels: Channels) -> None:
        self.name = name
        self._channels, self._decoding = channels, threading.Lock()
        self._orientation = _orientation(image)
        self.width, self.height = image.size[::-1] if self._orientation >= 5 else image.size
        self._least_scale = _FIRST_DECODE_SIDE / min(image.size)
        if self._least_scale > 0.5:
            self._decode(image, 1)
        else:  # It could be reduced, so wait to hear by how much.
            file.seek(0)
            self._scale, self._data = 0.0, file.read()

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        with self._decoding:  # A tracker reads one frame from two threads.
            if self._scale < (scale := min(max(scale, self._least_scale), 1)):
                with _decoding(self.name):
                    self._decode(_identify(io.BytesIO(self._data), self.name), scale)
            return self._pixels

    def _decode(self, image: Image.Image, scale: float) -> None:
        width, height = image.size
        size = math.ceil(width * scale), math.ceil(height * scale)
        image.draft("L" if self._channels == "grey" else "RGB", size)
        self._scale = image.width / width
        self._pixels = _from_pillow(image, self._orientation, self._channels, self.name)


def open_picture(image: ImageLike, channels: Channels = "grey", role: str = "the image") -> Picture:
    """Read `image`. A file is named by its path in messages, anything else by `role`.

    A large JPEG is decoded when its pixels are first asked for, and only then is damage to them found.
    """
    if isinstance(image, np.ndarray):
        _check_array(image, role)
        return Picture(role, _from_array(image, channels))
    if isinstance(image, Image.Image):
        with _decoding(role):
            return _whole_picture(image, channels, role)
    if isinstance(image, (bytes, bytearray, memoryview)):
        with _decoding(role):
            return _open_file(io.BytesIO(image), channels, role)
    if isinstance(image, (str, os.PathLike)):
        name = f"'{os.fsdecode(image)}'"
        with _decoding(name), open(image, "rb", _READ_SIZE) as file:
            return _open_file(file, channels, name)
    if image is None:
        raise ImageError(f"{role} is None. If it came from cv2.imread or a camera, that read failed.")
    raise ImageError(f"{role} has type {type(image).__name__}. Pass a path, bytes, a PIL image or a NumPy array.")


class Source:
    """An image to be opened later, perhaps on another thread."""

    def __init__(self, image: ImageLike, role: str = "the image", reused: bool = False) -> None:
        """`reused` says that the caller may write its next frame over this one."""
        self._role = role
        self._image: ImageLike | ImageError = image
        if isinstance(image, Image.Image):  # It loads lazily, from a file that two threads cannot share.
            try:
                with _decoding(role):
                    _check_size(*image.size, role)
                    self._image = image.copy()
            except ImageError as error:
                self._image = error
        elif reused and isinstance(image, np.ndarray):
            self._image = image.copy()
        elif reused and isinstance(image, (bytearray, memoryview)):
            self._image = bytes(image)

    @classmethod
    def each(cls, images: Iterable[ImageLike], name: str) -> Iterator[Source]:
        reused = not isinstance(images, Sequence)
        return (cls(image, f"{name}[{k}]", reused) for k, image in enumerate(images))

    def open(self, channels: Channels) -> Picture:
        if isinstance(self._image, ImageError):
            raise self._image
        return open_picture(self._image, channels, self._role)


def is_collection(value: object) -> bool:
    """Whether `value` is several images. Paths, bytes and arrays can be iterated too, but are one."""
    return isinstance(value, Iterable) and not isinstance(
        value, (str, bytes, bytearray, memoryview, np.ndarray, io.IOBase)
    )


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except FileNotFoundError:
        raise ImageError(f"{name} does not exist. Check the path.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(name) from None
    except Exception as error:  # Decoders raise a dozen types on damaged data.
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"{name} cannot be read ({error.strerror}). Pass a readable image file.") from error
        raise ImageError(f"{name} is truncated or damaged ({error}). Save or copy it again.") from error


def _open_file(file: BinaryIO, channels: Channels, name: str) -> Picture:
    image = _identify(file, name)
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        _check_size(*image.size, name)
        return _Jpeg(name, image, file, channels)
    return _whole_picture(image, channels, name)


def _identify(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    # Unlike Image.open, this reads a JPEG without first importing every other format's plug-in.
    prefix = file.read(16)
    if not prefix:
        raise ImageError(f"{name} is empty. Save or copy it again.")
    file.seek(0)
    for format_name in FORMATS:
        if format_name not in Image.OPEN:
            Image.init()
        reader, accepts = Image.OPEN.get(format_name, (None, None))
        if reader and accepts and accepts(prefix) is True:
            return _read_header(reader, file)
    raise ImageError(f"{name} is not an image in a supported format. Convert it to one of {', '.join(FORMATS)}.")


def _read_header(reader: Callable[[BinaryIO, str], ImageFile.ImageFile], file: BinaryIO) -> ImageFile.ImageFile:
    """Pillow refuses 200-megapixel photos. Its limit is the whole program's, so it is raised only for such a header."""
    try:
        return reader(file, "")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        file.seek(0)
    with _raising_limit:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return reader(file, "")
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _whole_picture(image: Image.Image, channels: Channels, name: str) -> Picture:
    _check_size(*image.size, name)
    image.load()  # Loading a TIFF turns it upright and drops the tag, so the tag is read afterwards.
    return Picture(name, _from_pillow(image, _orientation(image), channels, name))


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _UPRIGHT else 1


def _from_pillow(image: Image.Image, orientation: int, channels: Channels, name: str) -> np.ndarray:
    if image.mode == "F":
        raise ImageError(f"{name} has floating-point pixels, which have no agreed range. Save it with 8 or 16 bits.")
    if image.mode.startswith("I"):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    elif image.has_transparency_data:  # What lies under transparent pixels is not part of the picture.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == "grey" else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if orientation != 1:
        image = image.transpose(_UPRIGHT[orientation])
    pixels = np.asarray(image)
    return pixels if channels == "grey" else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def _from_array(array: np.ndarray, channels: Channels) -> np.ndarray:
    pixels = np.ascontiguousarray(array if array.dtype == np.uint8 else _to_8_bits(array))
    depth = pixels.shape[2] if pixels.ndim == 3 else 1
    if depth == 1:
        pixels = pixels.reshape(pixels.shape[:2])
    conversion = _CONVERSIONS.get((depth, channels))
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _to_8_bits(array: np.ndarray) -> np.ndarray:
    # Cameras put 10, 12 or 14 bits in 16-bit words, so keep the top eight of those in use.
    return (array >> max(int(array.max()).bit_length() - 8, 0)).astype(np.uint8)


def _check_array(array: np.ndarray, name: str) -> None:
    if array.size == 0:
        raise ImageError(f"{name} is an empty array of shape {array.shape}. Check the crop or read that made it.")
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise ImageError(f"{name} is a {array.dtype} array. Scale it to 0-255 and convert it to uint8.")
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        raise ImageError(f"{name} has shape {array.shape}. Pass (H, W) grey, (H, W, 3) BGR or (H, W, 4) BGRA.")
    _check_size(array.shape[1], array.shape[0], name)


def _check_size(width: int, height: int, name: str) -> None:
    if width * height == 0:
        raise ImageError(f"{name} is empty ({width}x{height} pixels). Check the crop or read that made it.")
    if width * height > MAX_PIXELS:
        raise _too_large(name)


def _too_large(name: str) -> ImageError:
    return ImageError(
        f"{name} is too large. The limit, which guards against decompression bombs, is {MAX_PIXELS // 10**6} "
        "megapixels. Scale it down."
    )
