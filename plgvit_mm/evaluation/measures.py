"""What each figure of a report means, and how the page and the terminal both write it."""

import math
from typing import NamedTuple


class Measure(NamedTuple):
    """One kind of figure.

    Attributes:
        meaning: An explanation for a reader who does not know the term.
        is_share: Whether it lies between 0 and 1, and is written in percent. Otherwise it is a number of objects.
        direction: 1 if a higher value is better, -1 if a lower one is, and 0 if neither.
        uses_threshold: Whether it counts only the predictions that the model keeps, and not their ranking.
    """

    meaning: str
    is_share: bool = True
    direction: int = 1
    uses_threshold: bool = True


MEASURES = {
    'mask AP': Measure('The same as AP, but it compares the masks and not the boxes.', uses_threshold=False),
    'AP': Measure(
        'Average precision of the boxes: one score over all thresholds and classes, and over loose to very tight '
        'overlaps (IoU 0.5 to 0.95).',
        uses_threshold=False,
    ),
    'AP50': Measure('AP when a box only has to overlap its object loosely (IoU 0.5).', uses_threshold=False),
    'AP75': Measure('AP when a box has to overlap its object tightly (IoU 0.75).', uses_threshold=False),
    'precision': Measure("The share of the model's boxes that are right."),
    'recall': Measure('The share of the labelled objects that the model finds.'),
    'count error': Measure('By how many objects the count of an image is off, on average.', False, -1),
    'count bias': Measure('The predicted count minus the true count, on average. Above 0 is too high.', False, 0),
    'mIoU': Measure(
        'Intersection over union: the pixels that both the label and the model give to a class, as a share of '
        'the pixels that either gives to it. This is the mean over the classes.'
    ),
    'accuracy': Measure(
        'The share of the labelled images, or of the pixels for a segmenter, that get the right class.'
    ),
}
_NO_VALUE = '–'


def format_share(value: float) -> str:
    """Write a value from 0 to 1 in percent."""
    return _NO_VALUE if math.isnan(value) else f'{100 * value:.1f}%'


def format_figure(name: str, value: float) -> str:
    """Write a value of a measure, such as ``41.2%`` for AP, or ``3.25`` for the count error."""
    measure = MEASURES[name]
    if measure.is_share or math.isnan(value):
        return format_share(value)
    return f'{value:.2f}' if measure.direction else f'{value:+.2f}'


def format_difference(name: str, value: float) -> str:
    """Write the difference of two values of a measure. That of two shares is in percentage points."""
    if math.isnan(value):
        return _NO_VALUE
    return f'{100 * value:+.1f}' if MEASURES[name].is_share else f'{value:+.2f}'


def format_interval(name: str, ends: list[float], of_difference: bool = False) -> str:
    """Write an interval, such as ``35.0% to 47.1%``."""
    if math.isnan(ends[0]):
        return _NO_VALUE
    write = format_difference if of_difference else format_figure
    return f'{write(name, ends[0])} to {write(name, ends[1])}'
