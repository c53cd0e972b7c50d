"""Runs AMD's tools stage by stage in a project folder, and installs the overlay that they make."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from ..devices.fpga.bitfile import checksums
from ..errors import DeviceError
from ..files.replace import replacing
from ..support.progress import say
from . import reports, tools
from .project import Target, project_files
from .stages import BITFILE, CHECK_VIVADO, Stage, plan_stages
from .tcl import SETTINGS_NOTICE

# The tools hand paths to make, shells and Tcl unquoted.
_UNSAFE_IN_PATH = re.compile(r"[^A-Za-z0-9_.+-]")


class FormFailed(DeviceError):
    """This form of the IP could not be built, for a cause that the other form may not share."""


class Build:
    """One target in one project folder. A stage that ends well leaves a stamp there, and is not repeated."""

    def __init__(self, target: Target, folder: Path, simulate: bool = True, cosimulate: bool = False) -> None:
        self.folder = folder.resolve()
        if unsafe := _UNSAFE_IN_PATH.search("".join(self.folder.parts[1:])):
            raise ValueError(
                f"AMD's tools cannot work in {self.folder}, because of the {unsafe[0]!r} in its path; "
                "name a folder of only letters, digits and _.+- with --work"
            )
        self.target = target
        self.stages = plan_stages(target, simulate, cosimulate)
        self._files = project_files(target)
        self._commands: dict[str, list[str]] = {}  # by tool, less the script

    def dry_run(self) -> list[str]:
        """Writes the project, and returns the shell commands that would build it."""
        try:
            self._find_vivado()
            self._find_hls()
        except DeviceError as error:
            say(f"warning: {error}")
            self._commands = {"vivado": tools.VIVADO, "hls": tools.VITIS_RUN}
        with self._holding_project():
            runs = [[*self._commands[stage.tool], stage.script] for stage in self.stages]
            return [shlex.join(words) for words in [["cd", str(self.folder)], *runs]]

    def run(self, output: Path) -> None:
        """Does the stages that are not done yet, and then replaces the overlay in `output`."""
        self._find_vivado()
        with self._holding_project():
            _require_writable(output)
            self._find_hls()
            for index in range(len(self.stages)):
                self._complete_stage(index)
            used = reports.read_utilization(self.folder / "reports" / "utilization.rpt")
            say(f"Vivado used {reports.describe(used)}")
            _install(self.folder / BITFILE, output)

    def _find_vivado(self) -> None:
        self._commands["vivado"] = tools.find_vivado()

    def _find_hls(self) -> None:
        if self.target.form == "hls":
            try:
                self._commands["hls"] = tools.find_hls(self._commands["vivado"][0])
            except DeviceError as error:
                raise FormFailed(str(error)) from error

    # The project folder

    @contextmanager
    def _holding_project(self) -> Iterator[None]:
        """Writes the project's files, and keeps other builds out of the folder until the block ends."""
        self._require_own_folder()
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / "lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise DeviceError(f"another build is running in {self.folder}") from None
        try:
            self._write_changed_files()
            yield
        finally:
            lock.release()

    def _require_own_folder(self) -> None:
        settings = self.folder / "settings.tcl"
        is_ours = settings.is_file() and settings.read_bytes().startswith(SETTINGS_NOTICE.encode())
        if not is_ours and any(path.name != "lock" for path in self.folder.glob("*")):
            raise ValueError(
                f"{self.folder} holds other files, which a build could overwrite; use another --work"
            )

    def _write_changed_files(self) -> None:
        """Vivado takes a newer date on a source for a change, so equal files are left alone."""
        changed = [name for name, text in self._files.items() if not _holds(self.folder / name, text)]
        if changed:
            self._remove_stamps(changed)
        for name in changed:
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(self._files[name].encode())
        (self.folder / "logs").mkdir(exist_ok=True)

    def _remove_stamps(self, changed: list[str]) -> None:
        """Of the stages that read a changed file, and of those that this build leaves out, which may."""
        stages = {stage.name: stage for stage in self.stages}
        for stamp in self.folder.glob("logs/*.done"):
            stage = stages.get(stamp.stem)
            if stage is None or any(map(stage.reads, changed)):
                stamp.unlink()

    # The stages

    def _complete_stage(self, index: int) -> None:
        stage = self.stages[index]
        title = f"[{index + 1}/{len(self.stages)}] {stage.task}"
        if self._is_done(stage):
            say(f"{title}: done before")
            return
        outdated = self.stages[index:] if stage.product else [stage]
        for other in outdated:
            self._stamp(other).unlink(missing_ok=True)
        try:
            self._run_stage(stage, title)
        except DeviceError as error:
            if stage is CHECK_VIVADO:
                raise
            raise FormFailed(str(error)) from error
        self._stamp(stage).write_text(self._stamp_text(stage), encoding="utf-8")

    def _is_done(self, stage: Stage) -> bool:
        has_product = not stage.product or (self.folder / stage.product).exists()
        return has_product and _holds(self._stamp(stage), self._stamp_text(stage))

    def _stamp(self, stage: Stage) -> Path:
        return self.folder / "logs" / f"{stage.name}.done"

    def _stamp_text(self, stage: Stage) -> str:
        """It names the tool, so that another release does the stage again."""
        return shlex.join(self._commands[stage.tool])

    def _run_stage(self, stage: Stage, title: str) -> None:
        log = self.folder / "logs" / f"{stage.name}.log"
        finished = log.with_suffix(".finished")  # the script's last act is to make it
        finished.unlink(missing_ok=True)
        say(f"{title} (log: {log})")
        status = tools.run_logged([*self._commands[stage.tool], stage.script], self.folder, log, title)
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        if status or not finished.exists():
            heading = f"{stage.task} failed; the whole log is {log}"
            raise DeviceError("\n  ".join([heading, *reports.cause_of_failure(lines, status)]))
        for line in reports.noteworthy(lines):
            say(line)
        if stage.review:
            for line in stage.review(self.folder):
                say(line)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _require_writable(output: Path) -> None:
    """Finds out now, and not an hour from now."""
    output.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output).close()


def _install(bitfile: Path, output: Path) -> None:
    """All three files are written in full before any takes the place of an old one."""
    contents = {path.name: path.read_bytes() for path in (bitfile, bitfile.with_suffix(".hwh"))}
    contents[bitfile.with_suffix(".sha256").name] = checksums(bitfile).encode()
    with ExitStack() as files:
        for name, data in contents.items():
            stream = files.enter_context(replacing(output / name))
            stream.write(data)
            stream.flush()
