"""Real networks from Hugging Face, and real photographs to give them."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_image

from ..quantization import quantizer
from ..support.cache import cached_build
from . import made_up_networks, onnx_builder, timm_networks
from .timm_networks import IMAGE_SIZE

MINILM = "Xenova/all-MiniLM-L6-v2"
CLASSIFIERS = {
    "ResNet-18": ("timm/resnet18.a1_in1k", timm_networks.float_resnet),
    "ResNet-50": ("timm/resnet50.a1_in1k", timm_networks.float_resnet),
    "MobileNetV2": ("timm/mobilenetv2_100.ra_in1k", timm_networks.float_mobilenet),
    "MobileNetV3": ("timm/mobilenetv3_large_100.ra_in1k", timm_networks.float_mobilenet_v3),
    "EfficientNet-B0": ("timm/efficientnet_b0.ra_in1k", timm_networks.float_efficientnet),
}
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CALIBRATION_CROPS = 6  # of each photograph


def photographs() -> dict[str, Image.Image]:
    """The first two are scikit-learn's, by danielbuechele and vultilion on Flickr, under CC BY 2.0.

    The portrait is Matplotlib's: a United States Navy photograph, in the public domain.
    """
    photos = {name: Image.fromarray(load_sample_image(f"{name}.jpg")) for name in ("china", "flower")}
    return photos | {
        "grace_hopper": Image.open(cbook.get_sample_data("grace_hopper.jpg", False)).convert("RGB")
    }


def as_input(photo: Image.Image, size: int = IMAGE_SIZE) -> np.ndarray:
    """The middle of a photograph as ImageNet's networks take it: float32, of shape (1, 3, size, size)."""
    pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), (size, size))) / 255
    return ((pixels - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1)[None].astype(np.float32, order="C")


def imagenet_classes() -> list[str]:
    labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
    return [labels[str(index)].split(",")[0] for index in range(len(labels))]


def minilm() -> tuple[Path, Path]:
    """The dynamically quantised sentence encoder as it is published, and its tokenizer."""
    model, tokenizer = (
        Path(hf_hub_download(MINILM, name)) for name in ("onnx/model_quantized.onnx", "tokenizer.json")
    )
    return model, tokenizer


def float_classifier(name: str) -> Path:
    """The float ONNX file of one of `CLASSIFIERS`. Its input `x` is as `as_input` gives it."""
    repository, write_graph = CLASSIFIERS[name]
    weights = Path(hf_hub_download(repository, "model.safetensors"))

    def build(folder: Path) -> None:
        onnx.save(write_graph(load_file(weights)), folder / "float.onnx")

    return cached_build(f"exporting {name}", "float.onnx", [Path(timm_networks.__file__), weights], build)


def classifier(name: str) -> Path:
    """The same after `pm.quantize`, on crops of the photographs. Its input `x` is a frame of bytes."""
    source = float_classifier(name)

    def build(folder: Path) -> None:
        quantizer.quantize(source, crops(), folder / "int8.onnx", IMAGENET_MEAN, IMAGENET_STD)

    code = [Path(__file__), *sorted(Path(quantizer.__file__).parent.glob("*.py"))]
    return cached_build(f"quantising {name}", "int8.onnx", [source, *code, onnxruntime.__version__], build)


def with_float_input(name: str) -> Path:
    """The file of one of `CLASSIFIERS` as onnxruntime's own quantiser writes it."""
    source = float_classifier(name)

    def build(folder: Path) -> None:
        onnx.save(onnx_builder.quantized(onnx.load(source), map(as_input, crops())), folder / "int8.onnx")

    inputs = [Path(__file__), Path(onnx_builder.__file__), source, onnxruntime.__version__]
    return cached_build(f"quantising {name}", "int8.onnx", inputs, build)


def made_up(write_graph: Callable[[], onnx.ModelProto], size: int) -> Path:
    """The same for one of `made_up_networks`, which takes images of this size."""

    def build(folder: Path) -> None:
        inputs = [as_input(photo, size) for photo in photographs().values()]
        onnx.save(onnx_builder.quantized(write_graph(), inputs), folder / "int8.onnx")

    code = [Path(__file__), Path(onnx_builder.__file__), Path(made_up_networks.__file__)]
    inputs: list[Path | str] = [*code, write_graph.__name__, onnxruntime.__version__]
    return cached_build("quantising a network", "int8.onnx", inputs, build)


def crops() -> Iterator[Image.Image]:
    """Square parts of the photographs, which stand in for a larger collection."""
    rng = np.random.default_rng(0)
    for photo in photographs().values():
        for _ in range(CALIBRATION_CROPS):
            side = rng.uniform(0.5, 1) * min(photo.size)
            left, top = (rng.uniform(0, size - side) for size in photo.size)
            yield photo.crop((left, top, left + side, top + side))
