"""Asks the model with its weights rounded as a deployment rounds them, which can undo a small update."""

from collections.abc import Mapping

from vestige import Fact, Head, Probe, Quantized, Record, Relearnt
from vestige_benchmarks.channels._asking import Asking


class Quantization(Asking):
    order = 100
    head = Head.RECONSTRUCTION
    description = "Rounds the model's numbers, which can undo small changes, and asks again."
    begins_answers = True

    def altered_models(self) -> dict[str, Quantized | Relearnt]:
        return {"int8": Quantized(8), "int4": Quantized(4)}

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        return {variant: self.asking(row, variant) for variant in self.altered_models()}
