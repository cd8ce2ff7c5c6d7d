"""A self-check's record, as JSON and as a summary to paste into a bug report."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from mscl_jax.core.files import write_bytes, write_json
from mscl_jax.diagnostics.selfchecks.findings import Finding, Status

FORMAT_VERSION = 1
RECORD, SUMMARY = "selfcheck.json", "selfcheck.md"


@dataclasses.dataclass
class MachineRecord:
    size: str
    machine: dict[str, Any] = dataclasses.field(default_factory=dict)
    parts: dict[str, list[Finding]] = dataclasses.field(default_factory=dict)
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    is_finished: bool = False

    @property
    def failures(self) -> list[Finding]:
        return [f for found in self.parts.values() for f in found if f.status == Status.FAILED]

    @property
    def verdict(self) -> str:
        return "failed" if self.failures else "passed" if self.is_finished else "unfinished"

    def add(self, part: str, finding: Finding) -> Finding:
        """Returns it as it is stored: rounded, and for PyTorch with our speed over its speed."""
        figures = dict(finding.figures)
        for ours in self.parts.get("speed", []):
            if finding.name.startswith(f"{ours.name} in PyTorch"):
                figures["our_speed"] = (
                    ours.figures["texts_per_second"] / figures["texts_per_second"]
                )
        # JSON has no NaN.
        finite = {k: float(f"{v:.3g}") for k, v in figures.items() if math.isfinite(v)}
        lost = [f"{name} is not finite." for name in figures if name not in finite]
        stored = dataclasses.replace(finding, figures=finite, note=" ".join([*lost, finding.note]))
        self.parts.setdefault(part, []).append(stored)
        return stored

    def write(self, folder: Path) -> None:
        content = {"verdict": self.verdict, **dataclasses.asdict(self)}
        write_json(folder / RECORD, content, FORMAT_VERSION)
        write_bytes(folder / SUMMARY, self.summary().encode())

    def summary(self) -> str:
        facts = dict(self.machine)
        facts["versions"] = ", ".join(map(" ".join, facts.get("versions", {}).items()))
        lines = [f"## mscl selfcheck: {self.verdict}", ""]
        lines += [f"- {name}: {value}" for name, value in facts.items()]
        for part, findings in self.parts.items():
            lines += ["", f"### {part} ({self.seconds.get(part, 0):.0f} s)", ""]
            if passed := sum(finding.status == Status.PASSED for finding in findings):
                lines.append(f"- {passed} of {len(findings)} checks passed.")
            lines += [f"- {describe(f)}" for f in findings if f.status != Status.PASSED]
        return "\n".join(lines) + "\n"


def describe(finding: Finding) -> str:
    figures = [f"{name.replace('_', ' ')} {value:g}" for name, value in finding.figures.items()]
    status = "" if finding.status == Status.MEASURED else f" {finding.status}"
    return f"{finding.name}{status}: {', '.join(figures)} {finding.note}".strip()
