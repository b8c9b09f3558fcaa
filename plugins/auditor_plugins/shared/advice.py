"""Advice that several checks give."""

IF_IT_PRECEDES = (
    "Leaning is a fault only if the confounder comes before both the inputs and the outcome, "
    "which data cannot show. If it does, test the model again before using it where the confounder "
    "relates differently to the outcome. If it follows from the inputs or the outcome, do not tag "
    "it as a confounder: controlling for it does harm."
)
