"""The words of the check `control`."""

from collections.abc import Sequence

from auditor.api import Estimate, Finding, Outcome, format_estimate, format_names, format_number

BIAS, CONCURVITY = "omitted-variable-bias", "concurvity"


def bias_finding(
    name: str, outcome: Outcome, bias: Estimate, rejected: bool, method: str
) -> Finding:
    size = f"{format_estimate(bias)} standard deviations of the target"
    bound = f"{format_number(bias.high)} standard deviations of the target"
    advice = None
    if outcome == "concern":
        message = (
            f'The uncontrolled model leans on "{name}": it predicts the target beyond what the '
            f"inputs do, and the inputs reveal it. This biases the model's score by {size}."
        )
        advice = (
            f'Wherever "{name}" may relate differently to the target, use the {method}\'s '
            "marginalised prediction in place of the uncontrolled one."
        )
    elif outcome == "clear":
        message = f'Leaving out "{name}" biases the model\'s score by no more than {bound}.'
    else:
        seen = "A small bias" if rejected else "No bias"
        message = (
            f'{seen} from leaving out "{name}" was shown, but one as large as {bound} cannot be '
            "ruled out."
        )
        advice = f"More rows would narrow this. Until then the {method} is the safer model."
    return Finding(code=BIAS, outcome=outcome, message=message, advice=advice, confounder=name)


def entangled_finding(name: str) -> Finding:
    message = (
        f'Whether the model leans on "{name}" cannot be judged: with concurvity this high, its '
        "effect cannot be told from that of the inputs."
    )
    return Finding(code=BIAS, outcome="inconclusive", message=message, confounder=name)


def concurvity_finding(
    name: str, outcome: Outcome, share: Estimate, alone: bool, method: str
) -> Finding:
    source = "The inputs" if alone else "The inputs and the other confounders"
    size = f"(held-out R² {format_number(share.value)}, 95% interval {format_number(share.low)} to "
    size += f"{format_number(share.high)})"
    advice = None
    if outcome == "clear":
        message = f'{source} leave enough of "{name}" unexplained to estimate its effect {size}.'
    else:
        verb = "all but determine" if outcome == "concern" else "may all but determine"
        message = (
            f'{source} {verb} "{name}", or some part of it {size}. Their effects cannot be told '
            f"apart, so the {method} may remove too much or too little."
        )
        advice = (
            f'If "{name}" is also a covariate, or repeats another confounder, tag it only once. '
            "Otherwise rely on the residual effect, which leaves out all that it explains."
        )
    return Finding(
        code=CONCURVITY, outcome=outcome, message=message, advice=advice, confounder=name
    )


def unassessed_finding(name: str, outcome: Outcome, reason: str) -> Finding:
    message = f'The effect of "{name}" was not estimated, because {reason}.'
    return Finding(code=BIAS, outcome=outcome, message=message, confounder=name)


def summary(findings: Sequence[Finding], method: str) -> str:
    sentences = {
        "concern": "An ordinary model of these data leans on {}, and can be expected to do worse "
        "in a population where that relates differently to the target. The {} controls for it.",
        "inconclusive": "These data cannot settle whether an ordinary model leans on {}.",
        "clear": "Leaving out {} does not bias an ordinary model to a degree that matters.",
        "not_applicable": "There is nothing to control for in {}.",
    }
    parts = [
        sentence.format(format_names(names), method)
        for outcome, sentence in sentences.items()
        if (
            names := [str(f.confounder) for f in findings if (f.code, f.outcome) == (BIAS, outcome)]
        )
    ]
    return " ".join([*parts, "Confounders that were not tagged are not covered."])
