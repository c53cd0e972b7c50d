"""Reads photographs, and fits them to a model's input in the way that the model records."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import DeviceError
from .replace import naming_errors

try:
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError as error:
    raise DeviceError(f"photographs need Pillow ({error}); run: pip install pillow") from error

Photograph = str | os.PathLike[str] | Image.Image | np.ndarray

FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
FITS = ("crop", "letterbox", "stretch")
RECORD_KEY, RECORD_VERSION = "pynq_mmul.photographs", 1
# These belong to version 1 of the record, so changing one needs a new version.
RESAMPLING = 3  # bicubic, whose name differs between Pillow's releases
LETTERBOX_GREY = (114, 114, 114)
BEHIND_ALPHA = "white"
MARGIN = 2  # a large picture first shrinks quickly by a whole factor, to no less than twice the input's size


@dataclass(frozen=True)
class Fitting:
    """How a photograph of any shape becomes an input of `height` by `width` pixels."""

    fit: str
    height: int
    width: int

    def __post_init__(self) -> None:
        if self.fit not in FITS:
            raise ValueError(f"the fit must be crop, letterbox or stretch, not {self.fit!r}")

    def apply(self, photograph: Photograph) -> np.ndarray:
        """The RGB bytes of a file, a Pillow image or a camera's frame, as (height, width, 3)."""
        if isinstance(photograph, np.ndarray) and photograph.shape == (self.height, self.width, 3):
            return _checked_frame(photograph)
        return np.array(self._resize(_as_image(photograph, MARGIN * max(self.height, self.width))))

    def to_metadata(self) -> dict[str, str]:
        """The entry for an ONNX model's metadata. It leaves out the size, which the model's input gives."""
        return {RECORD_KEY: json.dumps({"version": RECORD_VERSION, "fit": self.fit})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], height: int, width: int) -> "Fitting":
        """A model with no record, as from another tool, crops."""
        if RECORD_KEY not in metadata:
            return cls("crop", height, width)
        try:
            record = json.loads(metadata[RECORD_KEY])
            if record["version"] == RECORD_VERSION:
                return cls(record["fit"], height, width)
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"the model's metadata {RECORD_KEY!r} is damaged; quantise it again") from None
        raise ValueError(
            f"the model records how to fit photographs in version {record['version']}, "
            f"and this release reads version {RECORD_VERSION}; upgrade pynq-mmul"
        )

    def _resize(self, image: Image.Image) -> Image.Image:
        size = self.width, self.height
        if self.fit == "stretch":
            return image.resize(size, RESAMPLING, reducing_gap=MARGIN)
        if self.fit == "crop":
            scale = max(self.width / image.width, self.height / image.height)
            left, top = (max(0, side - kept / scale) / 2 for side, kept in zip(image.size, size, strict=True))
            middle = left, top, image.width - left, image.height - top
            return image.resize(size, RESAMPLING, middle, reducing_gap=MARGIN)
        scale = min(self.width / image.width, self.height / image.height)
        width, height = (max(1, round(side * scale)) for side in image.size)
        boxed = Image.new("RGB", size, LETTERBOX_GREY)
        corner = (self.width - width) // 2, (self.height - height) // 2
        boxed.paste(image.resize((width, height), RESAMPLING, reducing_gap=MARGIN), corner)
        return boxed


def whole_frame(photograph: Photograph) -> np.ndarray:
    """The RGB bytes of a photograph at its own size."""
    return np.array(_as_image(photograph, None))


def _as_image(photograph: Photograph, least_side: int | None) -> Image.Image:
    if isinstance(photograph, np.ndarray):
        return _as_rgb(Image.fromarray(_checked_frame(photograph)))
    if isinstance(photograph, Image.Image):
        return _as_rgb(ImageOps.exif_transpose(photograph))
    return _read(os.fspath(photograph), least_side)


def _checked_frame(frame: np.ndarray) -> np.ndarray:
    shaped = frame.ndim == 2 or (frame.ndim == 3 and frame.shape[2] in (3, 4))
    if frame.dtype != np.uint8 or not shaped or not frame.size:
        raise ValueError(
            f"a frame must be uint8 of shape (height, width, 3), not {frame.dtype} {frame.shape}"
        )
    return frame


def _read(path: str, least_side: int | None) -> Image.Image:
    with naming_errors(path), open(path, "rb") as stream:
        try:
            image = Image.open(stream, formats=FORMATS)
            if least_side:
                image.draft(None, (least_side, least_side))
            return _as_rgb(ImageOps.exif_transpose(image))
        except UnidentifiedImageError:
            raise ValueError(f"{path}: not a photograph that can be read; save it as JPEG or PNG") from None
        except Exception as error:  # Pillow raises a dozen kinds for a damaged file
            raise ValueError(f"{path}: cannot read the photograph: {error}") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it."""
    if image.mode == "F":
        raise ValueError("its pixels are floats, which have no set range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if "transparency" in image.info or image.mode.endswith(("A", "a")) or image.mode == "P":
        image = Image.alpha_composite(Image.new("RGBA", image.size, BEHIND_ALPHA), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
