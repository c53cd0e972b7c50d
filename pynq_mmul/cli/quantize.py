"""`pynq-mmul quantize`: makes an 8-bit model of a float one."""

import argparse

from .matrix_files import check_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a float ONNX file")
    parser.add_argument(
        "samples",
        nargs="+",
        metavar="PHOTOS",
        help="typical photographs or folders of them, best 100 or more; or .npy or .npz files of inputs",
    )
    parser.add_argument("-o", "--output", required=True, metavar="OUTPUT", help="the ONNX file to write")
    for name, default in ("mean", 0), ("std", 1):
        parser.add_argument(
            f"--{name}",
            type=float,
            nargs=3,
            metavar=("R", "G", "B"),
            help=f"the model was trained on (byte / 255 - mean) / std (default: {default})",
        )
    parser.add_argument(
        "--fit",
        metavar="HOW",
        help="how a photograph is fitted to the input: crop, letterbox or stretch (default: crop)",
    )
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="for a model that leaves them open"
    )


def run(args: argparse.Namespace) -> int:
    from ..quantization.quantizer import quantize  # here, so that --help needs no onnxruntime

    check_writable(args.output)
    print(quantize(args.model, args.samples, args.output, args.mean, args.std, fit=args.fit, size=args.size))
    return 0
