"""Lists and tries the OpenCL devices in child processes, so that a driver that crashes can be named."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DeviceError
from . import open_backend, require_pyopencl

TIMEOUT_SECONDS = 120
CRASH_ADVICE = "A damaged cache can cause that: delete the driver's, such as ~/.cache/pocl, or reinstall it"


class Status(NamedTuple):
    name: str
    description: str
    problem: str | None  # why the device cannot run


def statuses() -> Iterator[Status]:
    """One for each device, and for each kind of device that is missing."""
    try:
        require_pyopencl()
        folder = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
        drivers = " or ".join(sorted(path.stem for path in folder.glob("*.icd"))) or "OpenCL"
        listed = _in_child(f"the {drivers} driver")
    except DeviceError as error:
        yield Status("opencl", "OpenCL", str(error))
        return
    for fields in listed:
        status = Status(*fields)
        yield status if status.problem else _tried(status)


def _tried(status: Status) -> Status:
    try:
        return Status(*_in_child(f"the driver of {status.description}", status.name))
    except DeviceError as error:
        return status._replace(problem=str(error))


def _in_child(driver: str, *arguments: str) -> Any:
    """What `_answer(*arguments)` gives in a new process. A crash there is blamed on `driver`."""
    command = [sys.executable, "-m", __name__, *arguments]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise DeviceError(f"{driver} gave no answer in {TIMEOUT_SECONDS} s") from None
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"status {done.returncode}"
        raise DeviceError(f"{driver} crashed ({cause}). {CRASH_ADVICE}\n{done.stderr[-1000:]}".strip())
    answer = json.loads(done.stdout.splitlines()[-1])  # a driver may print too
    if isinstance(answer, str):
        raise DeviceError(answer)
    return answer


def _list() -> Iterator[Status]:
    from . import discovery

    for index, device in enumerate(discovery.all_devices()):
        yield Status(f"opencl:{index}", f"OpenCL on {discovery.describe(device)}", None)
    for platform, devices in discovery.platforms():
        if not devices:
            problem = "its driver finds no device; check the hardware and your access to it"
            yield Status("opencl", f"the platform {platform.name}", problem)
    for kind in discovery.HOW_TO_GET:
        try:
            discovery.select(kind)
        except DeviceError as error:
            yield Status(f"opencl:{kind}", f"OpenCL on a {kind.upper()}", str(error))


def _answer(name: str = "") -> Status | list[Status] | str:
    """The named device's status, or with no name the list of all. A string is an error."""
    try:
        if not name:
            return list(_list())
        selector = name.removeprefix("opencl:")
        return Status(name, open_backend(selector).description, None)
    except (DeviceError, ValueError) as error:
        return str(error)


if __name__ == "__main__":
    print(f"\n{json.dumps(_answer(*sys.argv[1:]))}", flush=True)
    os._exit(0)  # so that nothing a driver prints as it unloads comes after the answer
