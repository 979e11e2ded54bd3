"""Interprets the words in a file or folder name: which split it names, and whether it holds images or labels."""

import re
from functools import lru_cache

IMAGE_WORD = re.compile('(jpe?g|png)?(images?|imgs?)|jpe?gs?|photos?|pictures?|pics|frames|rgb|leftimg8bit')
LABEL_WORD = re.compile(
    'labels?|masks?|ann(s|ots?|otations?)?|seg(s|mentations?)?(class|object)?|semantic|gts?|gtfine|gtcoarse|'
    '(ground)?truths?|xmls?|txts?|jsons?|yolo|voc|coco|labelme'
)
# Words that say nothing by themselves, as in img_dir and ground_truth.
_FILLER_WORD = re.compile('dir|class|object|ground|png|files?')

_SPLIT_OF_WORD = {
    'train': 'train',
    'training': 'train',
    'trainval': 'train',
    'val': 'val',
    'valid': 'val',
    'validation': 'val',
    'eval': 'val',
    'test': 'test',
    'testing': 'test',
}
# Endings that follow a split's name with no separator, as in trainannot and testset.
_ATTACHED_ENDING = re.compile('(annot(ation)?s?|labels?|masks?|images?|imgs?|set|data)$')

# Well-known folder names that must not be cut at their capital letters.
_SINGLE_WORD_NAME = re.compile('leftImg8bit|gtFine|gtCoarse|JPEGImages|PNGImages')
_CAMEL_CASE_BOUNDARY = re.compile('(?<=[a-z])(?=[A-Z])')
_WORD_OR_NUMBER = re.compile(r'leftimg8bit|[^\W\d_]+|\d+')


@lru_cache(2**16)
def words(name: str) -> tuple[str, ...]:
    """Cut a name into lower-case words and numbers: ``ImageSets_2`` gives ``('image', 'sets', '2')``."""
    name = _SINGLE_WORD_NAME.sub(lambda match: match[0].lower(), name)
    name = _CAMEL_CASE_BOUNDARY.sub(' ', name)
    return tuple(_WORD_OR_NUMBER.findall(name.lower()))


def _split_of_word(word: str) -> str | None:
    return _SPLIT_OF_WORD.get(_ATTACHED_ENDING.sub('', word))


def split_in(name: str) -> str | None:
    """Return the split that a name mentions, as ``train2017``, ``instances_val`` and ``testannot`` do.

    A name that mentions no split, or several, gives ``None``.
    """
    splits = {_split_of_word(word) for word in words(name)}
    splits.discard(None)
    if len(splits) != 1:
        return None
    return splits.pop()


def is_only(role: re.Pattern[str], name: str) -> bool:
    """Return whether a name consists only of words for one role, as ``JPEGImages`` and ``label_2`` do.

    Args:
        role: ``IMAGE_WORD`` or ``LABEL_WORD``.
        name: A file or folder name. Its numbers and filler words do not count.
    """
    meaningful = [word for word in words(name) if not word.isdecimal() and not _FILLER_WORD.fullmatch(word)]
    return bool(meaningful) and all(role.fullmatch(word) for word in meaningful)


def path_key(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Return a key that is equal for a folder of images and the folder of their labels.

    The key holds the sorted words of the path, without those that mean "images" or "labels". So ``images/train`` and
    ``trainannot`` both give ``('train',)``.
    """
    key = []
    for part in parts:
        for word in words(part):
            if IMAGE_WORD.fullmatch(word) or LABEL_WORD.fullmatch(word) or _FILLER_WORD.fullmatch(word):
                continue
            key.append(_split_of_word(word) or word)
    return tuple(sorted(key))
