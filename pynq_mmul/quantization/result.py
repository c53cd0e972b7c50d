"""What `pm.quantize` returns, and how it reads."""

from dataclasses import dataclass

from ..files.photographs import Fitting
from ..models.report import Report, counted
from .agreement import Agreement

POOR_ERROR = 0.2
POOR_SHARE_OF_CLASSES = 0.8
ENOUGH_SAMPLES = 100


@dataclass(frozen=True)
class QuantizeResult:
    path: str
    method: str
    calibration_samples: int
    agreement: Agreement | None  # on the samples kept out of calibration; None if there was only one sample
    fitting: Fitting | None  # None unless the samples were photographs
    report: Report  # where each node will run
    skipped: list[str]  # what is wrong with each file that could not be read

    @property
    def poor(self) -> bool:
        if (agreement := self.agreement) is None:
            return False
        kept = 1.0 if agreement.same_class is None else agreement.same_class / agreement.samples
        return agreement.error > POOR_ERROR or kept < POOR_SHARE_OF_CLASSES

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.path}, calibrated on {self._counted(self.calibration_samples)} by {self.method}."
        ]
        if self.fitting:
            size = f"{self.fitting.height}, {self.fitting.width}"
            lines.append(f"It takes uint8 RGB of shape (batch, {size}, 3), and fits by {self.fitting.fit}.")
        if self.skipped:
            lines.append(f"Skipped, as unreadable: {self._counted(len(self.skipped))}.")
        return "\n".join([*lines, *self._agreement_lines(), *self._host_lines()])

    __repr__ = __str__

    def _agreement_lines(self) -> list[str]:
        if (agreement := self.agreement) is None:
            return ["Its agreement with the float model is UNKNOWN, since no sample was left to hold out."]
        verdict = f"its outputs differ from the float model's by {agreement.error:.1%} (RMS)"
        if agreement.same_class is not None:
            verdict += f", and it keeps the top class for {agreement.same_class} of {agreement.samples}"
        lines = [f"On {self._counted(agreement.samples)} held out of calibration, {verdict}."]
        few = self.calibration_samples + agreement.samples < ENOUGH_SAMPLES
        if self.poor:
            lines.append(
                "That is POOR agreement. Check the model on your own data before you use it, or try:"
            )
            lines += [f"- {advice}" for advice in self._advice(few)]
        elif few:
            lines.append(
                f"That is only a rough figure; {self._counted(ENOUGH_SAMPLES)} would give a firm one."
            )
        return lines

    def _advice(self, few: bool) -> list[str]:
        advice = [f"{self._counted(ENOUGH_SAMPLES)} or more, like those that it will see"] if few else []
        if self.fitting:
            advice.append("the mean and std that the model was trained with, if you have not given those")
            advice.append("a network with ReLU, such as ResNet or MobileNetV2, in place of SiLU or HardSwish")
        else:
            advice.append("samples that are scaled as the model's training data was")
            advice.append("onnxruntime's quantize_dynamic, which suits transformers but needs many starts")
        return [*advice, "quantisation-aware training, whose ONNX export runs as it is"]

    def _host_lines(self) -> list[str]:
        groups = [f"- {line}" for line in self.report.host_groups()]
        staying = "These stay on the host:" if groups else "Nothing stays on the host."
        return [f"{self.report.split_in_words('The device')} {staying}", *groups]

    def _counted(self, count: int) -> str:
        return counted(count, "photograph" if self.fitting else "sample")
