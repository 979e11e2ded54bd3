"""Detects the label format of a data folder. If several formats fit, the user has to choose."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import UserError, counted
from ..formats import FORMATS
from ..formats.base import Format
from ..images import UNREAD_SUFFIXES
from ..splits.assignment import dataset_location
from .dataset_files import ARCHIVE_SUFFIXES, DatasetFiles, Layout
from .path_words import LABEL_WORD, is_only
from .unread_labels import describe_unread_labels

TITLES = {name: label_format.title for name, label_format in FORMATS.items()}


@dataclass
class _Attempts:
    """The results of trying each format on a folder.

    Attributes:
        layouts: One for each format that can read the folder.
        errors: By name, the formats that recognise their labels but cannot read them without the user's help.
        objections: Why other formats, which could read the folder, are probably not meant.
    """

    layouts: list[Layout] = field(default_factory=list)
    errors: dict[str, UserError] = field(default_factory=dict)
    objections: list[str] = field(default_factory=list)


def detect_layout(data_files: DatasetFiles, task: str | None, wanted: str | None) -> Layout:
    """Return the layout of the one format that fits the folder.

    Args:
        data_files: The folder's files.
        task: If given, only the formats for this task are tried.
        wanted: If given, only the format of this name is tried.

    Raises:
        UserError: If no format fits, or more than one does.
    """
    if not data_files.photos:
        raise _no_images_error(data_files)
    formats = _formats_to_try(task, wanted)
    attempts = _try_formats(data_files, formats, task, chosen_by_user=bool(wanted))
    if len(attempts.layouts) + len(attempts.errors) > 1:
        raise _several_formats_error(data_files, formats, attempts)
    if attempts.errors:
        raise next(iter(attempts.errors.values()))
    if not attempts.layouts:
        raise _no_labels_error(data_files, formats, attempts.objections)
    return attempts.layouts[0]


def _formats_to_try(task: str | None, wanted: str | None) -> list[Format]:
    formats = [label_format for label_format in FORMATS.values() if not task or task in label_format.tasks]
    if not wanted:
        return formats
    names = [label_format.name for label_format in formats]
    if wanted not in FORMATS:
        raise UserError(f'--format must be one of {", ".join(names)}, not {wanted!r}.')
    if wanted not in names:
        raise UserError(f'--format {wanted} cannot be used for the task {task}, which takes {" or ".join(names)}.')
    return [FORMATS[wanted]]


def _try_formats(
    data_files: DatasetFiles, formats: Sequence[Format], task: str | None, chosen_by_user: bool
) -> _Attempts:
    attempts = _Attempts()
    # Some formats fit almost any folder. They come last, and are tried only if no other format has matched.
    for label_format in sorted(formats, key=lambda label_format: label_format.weak):
        if label_format.weak and (attempts.layouts or attempts.errors):
            break
        try:
            layout = label_format.find(data_files)
        except UserError as error:
            if str(error) not in map(str, attempts.errors.values()):  # A broken file may stop several formats.
                attempts.errors[label_format.name] = error
            continue
        if layout is None:
            continue
        objection = None if chosen_by_user else label_format.objection(data_files, layout, task)
        if objection:
            attempts.objections.append(objection)
        else:
            attempts.layouts.append(layout)
    return attempts


def _other_fits(data_files: DatasetFiles, tried: Sequence[Format]) -> list[str]:
    """Return a sentence for each format that fits the folder, but that ``--task`` or ``--format`` has ruled out."""
    others = [label_format for label_format in FORMATS.values() if label_format not in tried]
    sentences = []
    for layout in _try_formats(data_files, others, task=None, chosen_by_user=False).layouts:
        label_format = FORMATS[layout.format]
        sentences.append(
            f'{_label_location(layout)} can be read with --format {label_format.name} --task {label_format.tasks[0]}'
        )
    return sentences


def _no_images_error(data_files: DatasetFiles) -> UserError:
    message = f'{data_files.root}: no JPEG, PNG, BMP, TIFF or WebP image here'
    unsupported = data_files.files(UNREAD_SUFFIXES)
    if unsupported:
        message += f'. It has {counted(len(unsupported), "file")} of an unsupported type, such as {unsupported[0]}'
    return UserError('. '.join([message, *_advice_on_archives(data_files)]) + '.')


def _advice_on_archives(data_files: DatasetFiles) -> list[str]:
    """Return a sentence about the first archive in the folder, if there is one."""
    zip_files = data_files.files(['.zip'])
    if zip_files:
        return [f'To have {data_files.relative(zip_files[0])} unpacked, give that file in place of the folder']
    archives = data_files.files(ARCHIVE_SUFFIXES)
    return [f'Unpack {data_files.relative(path)} first' for path in archives[:1]]


def _no_labels_error(data_files: DatasetFiles, formats: Sequence[Format], objections: list[str]) -> UserError:
    titles = ', '.join(label_format.title for label_format in formats)
    problem = f'{counted(len(data_files.images), "image")}, but no labels in any of these formats: {titles}'
    way_out = '. '.join(_other_fits(data_files, formats)) or describe_unread_labels(data_files)
    if way_out:
        return data_files.ambiguity_error('. '.join([problem, *objections]), way_out)

    remedies = ['Give the folder that holds both the images and the labels. A label file must be named like its image']
    if any(label_format.name == 'masks' for label_format in formats):
        remedies.append('Masks must be PNG, BMP or TIFF files; --labels FOLDER says where they are')
    for path in data_files.images:
        if is_only(LABEL_WORD, path.parent.name) and path.suffix.lower() in ('.jpg', '.jpeg'):
            remedies.append(
                f'{data_files.relative(path)} cannot be a mask, because JPEG compression changes pixel values'
            )
            break
    remedies += _advice_on_archives(data_files)
    return data_files.ambiguity_error('. '.join([problem, *objections]), '. '.join(remedies))


def _several_formats_error(data_files: DatasetFiles, formats: Sequence[Format], attempts: _Attempts) -> UserError:
    lines = [f'{data_files.root}: it can be read in several ways.']
    for layout in attempts.layouts:
        lines.append(f'  {FORMATS[layout.format].title} in {_label_location(layout)}')
    for name, error in attempts.errors.items():
        lines.append(f'  {FORMATS[name].title}, but: {error}')
    matching = {layout.format for layout in attempts.layouts} | set(attempts.errors)
    flags = [f'--format {label_format.name}' for label_format in formats if label_format.name in matching]
    lines.append(f'Choose with {" or ".join(flags)}.')
    return UserError('\n'.join(lines))


def _label_location(layout: Layout) -> str:
    """Say where a layout's labels are, for a message."""
    arguments = layout.parts[0].arguments
    label_folders = [folder for key, folder in arguments.get('data_prefix', {}).items() if key != 'img']
    location = label_folders[0] if label_folders else dataset_location(arguments)
    if len(layout.parts) > 1:
        return f'{location} and others'
    return location
