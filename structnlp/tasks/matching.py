"""Precision, recall and F1."""


def percent(part: int, whole: int) -> float:
    return 100 * part / max(whole, 1)


def match_scores(gold: int, predicted: int, correct: int) -> dict[str, float]:
    """``f1``, ``precision`` and ``recall`` in percent, from the numbers of items."""
    return {
        "f1": percent(2 * correct, gold + predicted),
        "precision": percent(correct, predicted),
        "recall": percent(correct, gold),
    }
