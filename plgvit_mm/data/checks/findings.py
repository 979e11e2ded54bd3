"""Collects the problems that the checks find, grouped by kind."""

from collections import Counter, defaultdict
from enum import IntEnum

_MAX_EXAMPLES = 5


class Level(IntEnum):
    """How serious a problem is."""

    WARNING = 0  # worth a look
    ERROR = 1  # fails `plgvit check`, but may be intended, so training only warns
    FATAL = 2  # stops training too


class Findings:
    """Counts the problems of each kind, and keeps the first few examples.

    Attributes:
        counts: How often each kind of problem was found, by its level and its heading.
    """

    def __init__(self) -> None:
        self.counts: Counter[tuple[Level, str]] = Counter()
        self._examples: dict[tuple[Level, str], list[str]] = defaultdict(list)

    def add(self, level: Level, kind: str, example: object) -> None:
        """Record one problem.

        Args:
            level: How serious it is.
            kind: The heading under which problems of this kind are listed.
            example: What identifies this one, such as its file.
        """
        self.counts[level, kind] += 1
        if len(self._examples[level, kind]) < _MAX_EXAMPLES:
            self._examples[level, kind].append(str(example))

    def describe(self, *levels: Level) -> list[str]:
        """Return a paragraph for each kind of problem at these levels, the most serious first."""
        paragraphs = []
        for wanted_level in sorted(levels, reverse=True):
            for level, kind in self.counts:
                if level == wanted_level:
                    paragraphs.append(self._paragraph(level, kind))
        return paragraphs

    def _paragraph(self, level: Level, kind: str) -> str:
        count = self.counts[level, kind]
        heading = f'{kind} ({count:,})' if count > 1 else kind
        examples = list(self._examples[level, kind])
        if count > _MAX_EXAMPLES:
            examples.append(f'and {count - _MAX_EXAMPLES:,} more')
        indented = '\n'.join(examples).replace('\n', '\n  ')  # an example may have several lines
        return f'{heading}:\n  {indented}'
