"""Asks the model with its weights rounded as a deployment rounds them, which can undo a small update."""

from collections.abc import Mapping

from vestige import Channel, Probe, Quantized, Record, Relearnt, Row
from vestige_benchmarks._questions import ask


class Quantization(Channel):
    order = 100

    def altered_models(self) -> dict[str, Quantized | Relearnt]:
        return {"int8": Quantized(8), "int4": Quantized(4)}

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        asked = {"question": row.question, "max_new_tokens": self.settings.max_new_tokens}
        return {variant: Probe(ask, asked, variant=variant) for variant in self.altered_models()}
