"""What a finished run tells its user: how good the model is and, if it is weak, what to try."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

_FEW_STEPS, _FEW_STATES = 2000, 500
_FITTED = 0.1  # A loss on the actions below this says that the labels have been learned.


def of(lines: Sequence[Mapping[str, float]], states: int) -> str:
    """From a run's lines of metrics, and its number of labelled states."""
    validations = [line for line in lines if "validation_solved" in line]
    best = max(validations, key=lambda line: (line["validation_solved"], -line["validation_cost"]))
    solved, problems = int(best["validation_solved"]), int(best["validation_problems"])
    text = f"by itself, the model solved {solved} of {problems} validation problems"
    if objects := int(best.get("validation_objects", 0)):
        text += f", the largest with {objects} objects"
    if solved == problems:
        return text
    if lines[-1]["step"] < _FEW_STEPS:
        advice = f"{lines[-1]['step']} steps are few: raise --max_minutes or --steps"
    elif states < _FEW_STATES:
        advice = f"it learned from only {states} states: add smaller problems, or your own plans with --plans"
    elif lines[-1].get("action", lines[-1]["loss"]) < _FITTED:
        advice = "it fits its labels but does not carry over: add problems of sizes in between, or --plans"
    else:
        advice = "it does not fit its labels yet: raise --max_minutes, --rounds or --width"
    return f"{text}. Likely cause: {advice}"
