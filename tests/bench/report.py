"""Markdown on stdout, and a verdict on each target."""

from statistics import median, quantiles


def spread(values):
    """Half the interquartile range, as a share of the median."""
    if not values[1:]:
        return "±?"
    low, _, high = quantiles(values, method="inclusive")
    return f"±{(high - low) / 2 / median(values):.0%}"


class Report:
    def __init__(self):
        self.targets = []

    def heading(self, title, level=2):
        self.text(f"{'#' * level} {title}")

    def text(self, text):
        print(text, end="\n\n", flush=True)

    def table(self, columns, rows):
        cells = [[str(cell) for cell in row] for row in [columns, *rows]]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        self.text("\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells))

    def target(self, subject, wanted, measured, met):
        self.targets.append([subject, wanted, measured, "met" if met else "MISSED"])

    def verdicts(self):
        if self.targets:
            self.heading("Targets")
            self.table(["Subject", "Target", "Measured", "Verdict"], self.targets)
