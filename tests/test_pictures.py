"""Class names in any script, and the total, on a picture."""

import numpy as np
import pytest

from plgvit_mm import fonts
from plgvit_mm.pictures import Canvas

BLACK = np.zeros((48, 64, 3), np.uint8)


def captioned(name):
    canvas = Canvas(BLACK, ['first', name])
    canvas.caption(f'{name} 0.90', 1)
    return canvas.bgr()


def test_chinese_names_are_drawn_with_their_own_letters():
    if not fonts.can_draw('螺母'):
        pytest.skip('no Chinese font is installed')
    assert not np.array_equal(captioned('螺母'), captioned('螺栓'))
    assert not np.array_equal(captioned('螺母'), captioned('class 1'))


def test_without_a_font_a_name_is_shown_by_its_number(monkeypatch):
    monkeypatch.setattr(fonts, '_font_files', lambda: [('no-such-font.ttf', 0)])
    assert np.array_equal(captioned('螺母'), captioned('class 1'))
    assert not np.array_equal(captioned('nut'), captioned('class 1'))


def test_a_font_that_lacks_a_letter_is_not_used(monkeypatch):
    dejavu = fonts._font_files()[0]
    monkeypatch.setattr(fonts, '_font_files', lambda: [dejavu])
    assert fonts.can_draw('écrou гайка')
    assert not fonts.can_draw('écrou 螺')


def test_the_legend_starts_with_the_total():
    canvas = Canvas(BLACK, ['nut', 'bolt'])
    canvas.legend([1, 0, 1])
    expected = Canvas(BLACK, ['nut', 'bolt'])
    expected.caption('Total: 3')
    expected.caption('bolt: 2', 1)
    expected.caption('nut: 1', 0)
    assert np.array_equal(canvas.bgr(), expected.bgr())
