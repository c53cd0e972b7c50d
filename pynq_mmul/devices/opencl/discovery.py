"""Which OpenCL devices this machine has, and which of them a name means."""

import gc
import os
import sys

import pyopencl as cl

from ...errors import DeviceError
from . import CACHE_ADVICE

HOW_TO_GET = {
    "cpu": "for the CPU, install PoCL (sudo apt install pocl-opencl-icd), or on Windows Intel's CPU runtime",
    "gpu": "for a GPU, install its maker's driver, such as NVIDIA's or: sudo apt install intel-opencl-icd",
}
_TYPES = {"cpu": cl.device_type.CPU, "gpu": cl.device_type.GPU}
_first_user: int | None = None


def require_own_process() -> None:
    """A driver's threads do not survive `fork`, so a child that used it would hang."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid():
        raise DeviceError(
            "OpenCL cannot run in a process that was forked after OpenCL had started; "
            "start workers with multiprocessing.get_context('spawn')"
        )


def _keep_inherited_garbage() -> None:
    """NVIDIA's driver crashes a forked child that frees its parent's buffers, as a collection would."""
    if _first_user is not None:
        gc.freeze()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_keep_inherited_garbage)


def platforms() -> list[tuple[cl.Platform, list[cl.Device]]]:
    require_own_process()
    pins = _may_pin_pocl_threads()
    if pins:
        os.environ["POCL_AFFINITY"] = "1"  # PoCL reads it once, as it starts its threads
    try:
        return [(platform, _devices_of(platform)) for platform in cl.get_platforms()]
    except cl.Error:  # how the loader says that there are none
        return []
    finally:
        if pins:
            os.environ.pop("POCL_AFFINITY", None)


def all_devices() -> list[cl.Device]:
    """In the order that `opencl:N` counts them."""
    return [device for _, devices in platforms() for device in devices]


def is_pocl(platform: cl.Platform) -> bool:
    return "Portable Computing Language" in platform.name


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU


def is_llvmpipe(device: cl.Device) -> bool:
    """Mesa's llvmpipe runs on a CPU as a GPU would, and silently ends a work-item's loops at 65,535 turns."""
    return "llvmpipe" in device.name


def reads_any_host_memory(device: cl.Device) -> bool:
    """Whether a kernel can take a plain pointer: OpenCL 2.0's fine-grained system SVM."""
    try:
        return bool(device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
    except (AttributeError, cl.Error):  # PyOpenCL or the driver has only OpenCL 1.2
        return False


def nvidia_capability(device: cl.Device) -> tuple[int, int]:
    """(0, 0) for any other maker's device."""
    if "cl_nv_device_attribute_query" not in device.extensions or "NVIDIA" not in device.platform.name:
        return 0, 0
    return device.compute_capability_major_nv, device.compute_capability_minor_nv


def describe(device: cl.Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


def select(selector: str) -> list[cl.Device]:
    """The devices that `opencl:selector` may mean, best first: cards, then integrated GPUs, then CPUs."""
    if selector not in ("", *_TYPES) and not selector.isdecimal():
        raise ValueError(
            f"unknown device 'opencl:{selector}'; use opencl, opencl:gpu, opencl:cpu or opencl:N"
        )
    devices = all_devices()
    if not devices and selector != "gpu" and any(is_pocl(platform) for platform, _ in platforms()):
        raise DeviceError(f"PoCL offers no device, as when it cannot write its cache; {CACHE_ADVICE}")
    if selector in _TYPES:
        devices = [device for device in devices if device.type & _TYPES[selector]]
        if not devices:
            raise DeviceError(f"no OpenCL {selector.upper()} was found; {HOW_TO_GET[selector]}")
    if not devices:
        raise DeviceError(f"no OpenCL device was found; {'; '.join(HOW_TO_GET.values())}")
    if not selector.isdecimal():
        return sorted(devices, key=lambda device: (is_cpu(device), device.host_unified_memory))
    if int(selector) >= len(devices):
        known = ", ".join(f"opencl:{index} is {describe(device)}" for index, device in enumerate(devices))
        raise DeviceError(f"there is no opencl:{selector}; {known}")
    return [devices[int(selector)]]


def _may_pin_pocl_threads() -> bool:
    """Linux often wakes two of them on one core, which halves the speed of a short kernel.

    PoCL pins thread N to core N, so this is only for a process that has every core, and a thread for each.
    """
    chosen = any(
        name.startswith(("POCL_AFFINITY", "POCL_MAX_PTHREAD", "POCL_CPU_MAX", "POCL_MAX_COMPUTE"))
        for name in os.environ
    )
    return sys.platform == "linux" and not chosen and len(os.sched_getaffinity(0)) == os.cpu_count()


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return platform.get_devices()
    except cl.Error:  # a driver whose hardware is absent
        return []
