"""How well a variable's known outcomes were predicted, as lines for a terminal."""

from collections.abc import Iterator

from rayjt.report.facts import Record
from rayjt.report.text import columns, counted, printable, shortened

#: A matrix of more states would not fit across a terminal, so its commonest mistakes are listed instead.
_MOST_STATES, _MOST_MISTAKES, _LONGEST_STATE = 10, 10, 24
_LEFT_OUT = {"missing": "with no outcome", "unknown": "whose outcome is not a state", "impossible": "impossible"}


def validation_lines(title: str, validation: Record) -> Iterator[str]:
    if not validation["rows"]:
        yield f"{printable(title)}: no row has an outcome to compare with."
    else:
        ruled_out = f"infinite ({counted(validation['ruled_out'], 'outcome')} had probability zero)"
        loss = ruled_out if validation["ruled_out"] else f"{validation['log_loss']:.6g}"
        rows = counted(validation["rows"], "row")
        yield f"{printable(title)}: log loss {loss}, accuracy {validation['accuracy']:.6g}, on {rows}."
        yield from _confusion_lines(validation["confusion"])
    if left_out := [f"{validation[name]:,} {why}" for name, why in _LEFT_OUT.items() if validation[name]]:
        yield f"Rows left out: {', '.join(left_out)}."


def _confusion_lines(confusion: Record) -> Iterator[str]:
    if len(confusion) <= _MOST_STATES:
        header = ["Confusion: outcome \\ predicted", *(shortened(state, _LONGEST_STATE) for state in confusion)]
        rows = [[outcome, *(f"{row.get(state, 0):,}" for state in confusion)] for outcome, row in confusion.items()]
        return columns(header, rows, "<".ljust(len(header), ">"))
    mistakes = [(count, a, b) for a, row in confusion.items() for b, count in row.items() if a != b]
    commonest = sorted(mistakes, key=lambda mistake: -mistake[0])[:_MOST_MISTAKES]
    rows = [[outcome, predicted, f"{count:,}"] for count, outcome, predicted in commonest]
    return columns(("Outcome", "Most often confused with", "Rows"), rows, "<<>") if rows else iter(())
