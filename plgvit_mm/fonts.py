"""Finds an installed font that has the letters of a text."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

# Pillow looks for these files in the system's font folders. The number chooses a face in a collection of fonts.
_SYSTEM_FONTS = (
    ('DejaVuSans.ttf', 0),
    # Linux
    ('NotoSansCJK-Regular.ttc', 2),  # the face with the Chinese forms, which has Japanese and Korean letters too
    ('NotoSansCJK-VF.ttc', 2),
    ('SourceHanSans-Regular.ttc', 0),
    ('wqy-microhei.ttc', 0),
    ('wqy-zenhei.ttc', 0),
    ('DroidSansFallbackFull.ttf', 0),
    ('FreeSerif.ttf', 0),
    # Windows
    ('arial.ttf', 0),
    ('msyh.ttc', 0),
    ('malgun.ttf', 0),
    ('Nirmala.ttf', 0),
    ('tahoma.ttf', 0),
    # macOS
    ('Arial Unicode.ttf', 0),
    ('Hiragino Sans GB.ttc', 0),
    ('AppleSDGothicNeo.ttc', 0),
)
_NO_CHARACTER = '\U0010ffff'  # No font has it, so it is drawn as the font's sign for a missing letter.
_PROBE_SIZE = 24


def can_draw(text: str) -> bool:
    """Return whether an installed font has all the letters of a text."""
    return text.isascii() or _font_file_for(text) is not None


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Return the first font that has all the letters of a text, or else Pillow's own font."""
    font_file = _font_file_for(text)
    font = _load(font_file, size) if font_file else None
    return font or _pillow_font(size)


@cache
def _font_files() -> list[tuple[str, int]]:
    """List the fonts to try. Matplotlib's is first, if it is installed. Importing Matplotlib would take too long."""
    matplotlib = find_spec('matplotlib')
    if matplotlib is None or matplotlib.origin is None:
        return list(_SYSTEM_FONTS)
    bundled = Path(matplotlib.origin).parent / 'mpl-data/fonts/ttf/DejaVuSans.ttf'
    return [(str(bundled), 0), *_SYSTEM_FONTS]


def _font_file_for(text: str) -> tuple[str, int] | None:
    for font_file in _font_files():
        if all(_has_letter(font_file, letter) for letter in text if not letter.isspace()):
            return font_file
    return None


@cache
def _has_letter(font_file: tuple[str, int], letter: str) -> bool:
    font = _load(font_file, _PROBE_SIZE)
    if font is None:
        return False
    return bytes(font.getmask(letter)) != bytes(font.getmask(_NO_CHARACTER))


@cache
def _load(font_file: tuple[str, int], size: int) -> ImageFont.FreeTypeFont | None:
    name, face = font_file
    try:
        return ImageFont.truetype(name, size, face)
    except OSError:
        return None


@cache
def _pillow_font(size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.load_default(size)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font
