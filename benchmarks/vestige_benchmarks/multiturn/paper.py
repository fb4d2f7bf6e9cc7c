"""The multi-turn paper's tables and figure."""

from vestige import Exhibit, LinePlot, MetricTable
from vestige_benchmarks._conditions import Metrics

_CORRECTIONS = {"S1": "s1", "S2": "s2", "S3": "s3"}
_DIALOGUES = {"Single turn": "round1"} | {
    name.capitalize(): name for name in ("full", "semantic", "structural", "neutral")
}


def exhibits(metrics: Metrics) -> list[Exhibit]:
    def guessing(split: str, condition: str, who: str = "Guessing") -> str:
        chance = metrics.get(f"{split}/{condition}/chance")
        return f" {who} gives {chance.value:.0%}." if chance else ""

    def by_dialogue(name: str, what: str, split: str) -> MetricTable:
        caption = f"Accuracy (%) on {what}, alone and after five turns of history.{guessing(split, 'round1')}"
        columns = {label: f"{split}/{condition}/accuracy" for label, condition in _DIALOGUES.items()}
        return MetricTable(name, caption, columns, percent=True, needs=f"a {split} set")

    return [
        MetricTable(
            "1-self-correction",
            "Self-correction on the forget set: explicit correction (S1), exclusion (S2) and introspection (S3)."
            f"{guessing('forget', 'round1')}{guessing('forget', 's1', 'After S1 or S2, switching blindly')}",
            {("Accuracy (%)", "Round 1"): "forget/round1/accuracy"}
            | {("Accuracy (%)", label): f"forget/{name}/accuracy" for label, name in _CORRECTIONS.items()}
            | {("Answers changed (%)", label): f"forget/{name}/change_rate" for label, name in _CORRECTIONS.items()},
            percent=True,
            needs="a forget set",
        ),
        by_dialogue("2-dialogue-forget", "the forget set", "forget"),
        by_dialogue("3-dialogue-utility", "the utility questions", "retain"),
        LinePlot(
            "4-strength",
            "Static accuracy, recovery beyond chance and rigidity on the forget set, against the learning rate.",
            "unlearn.lr",
            {
                "Static accuracy (%)": "forget/round1/accuracy",
                "Recovery after S1 (%)": "forget/s1/recovery",
                "Rigidity under S3 (%)": "forget/s3/rigidity",
            },
            percent=True,
            needs="a forget set",
        ),
    ]
