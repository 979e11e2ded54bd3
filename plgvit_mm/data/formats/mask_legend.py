"""Working out which class each value or colour of a dataset's semantic masks stands for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import UserError, abridged
from ..discovery.class_names import label_map, listed_names
from ..discovery.dataset_files import DatasetFiles
from ..discovery.mask_values import MaskStats
from ..discovery.pairing import Files
from ..mask_files import BLACK, IGNORED, WHITE, packed
from . import cityscapes

_MIDDLE_GREY = 128


@dataclass
class MaskLegend:
    """What is known about the classes in some masks. :func:`find_legend` fills it in step by step.

    Attributes:
        source: The file or option that names the classes, for messages. It is empty if nothing names them.
        names: The class names, in the order of their values.
        value_table: The class name of each mask value, if a table gives them.
        colour_table: The class name of each colour ``0xRRGGBB``, if a table gives them.
        ignore_values: The values that are not classes, or ``None`` if that is not decided yet.
        pixel_fractions: The fraction of all pixels that has each value.
        dataset_arguments: What :class:`MaskFolderDataset` needs to turn the stored pixels into those values.
    """

    source: str
    names: Sequence[str] = ()
    value_table: dict[int, str] = field(default_factory=dict)
    colour_table: dict[int, str] = field(default_factory=dict)
    ignore_values: Collection[int] | None = None
    pixel_fractions: dict[int, float] = field(default_factory=dict)
    dataset_arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def names_in_table(self) -> list[str]:
        """The names in the table of values or of colours, in the order of its rows."""
        table = self.value_table or self.colour_table
        return list(table.values())


def find_legend(data_files: DatasetFiles, masks: Files, mask_files: Sequence[str], notes: list[str]) -> MaskLegend:
    """Combine the user's options, the files that name classes, and the content of the masks.

    Args:
        data_files: The files of the data folder.
        masks: The folder and tag of the first set of masks, by which Cityscapes is recognised.
        mask_files: All the masks.
        notes: A list to which notes for the user are added.

    Raises:
        UserError: If the masks can be read in several ways, or hold a value that has no name.
    """
    legend = _read_names(data_files, notes)
    legend.ignore_values = data_files.options.ignore_value
    if data_files.options.mask_cut is not None:
        _use_threshold(legend, data_files.options.mask_cut)
        return legend

    mask_stats = MaskStats(mask_files)
    _refuse_ambiguous_masks(data_files, mask_stats, legend)
    if mask_stats.mixed_depths and not legend.ignore_values and set(mask_stats.colours) <= {BLACK, WHITE}:
        notes.append('The masks store white in different ways, such as in 1 bit and in 8. All white is one class.')
        _use_threshold(legend, _MIDDLE_GREY)
        return legend

    pixel_count = mask_stats.values.total()
    legend.pixel_fractions = {value: count / pixel_count for value, count in mask_stats.values.items()}

    if _should_read_colours(data_files, mask_stats, legend):
        _use_colours(data_files, mask_stats, legend)
    elif legend.colour_table:
        # The table has colours, but the masks hold the indices of its rows.
        legend.value_table = dict(enumerate(legend.names_in_table))
    elif not legend.value_table and not legend.names:
        _use_cityscapes_classes(legend, masks)

    if legend.value_table and not legend.names:
        _take_names_from_table(data_files, legend)
    return legend


def _hex_colours(colours: Iterable[int]) -> list[str]:
    """Write each colour as ``'#rrggbb'``."""
    return [f'#{colour:06x}' for colour in colours]


def _read_names(data_files: DatasetFiles, notes: list[str]) -> MaskLegend:
    """Take the class names from ``--classes``, or else from a table of values or colours, or else from a list."""
    if data_files.options.classes:
        return MaskLegend('--classes', names=data_files.options.classes)
    table, source = label_map(data_files, notes)
    if not table:
        names, source = listed_names(data_files)
        return MaskLegend(source, names=names)
    legend = MaskLegend(source)
    for key, name in table.items():
        if isinstance(key, tuple):
            legend.colour_table[int(packed(key))] = name
        else:
            legend.value_table[key] = name
    return legend


def _use_threshold(legend: MaskLegend, threshold: int) -> None:
    """Read the masks as two classes: the pixels below a brightness, and the others."""
    legend.dataset_arguments = dict(mask_cut=threshold)
    legend.pixel_fractions = {0: 0.5, 1: 0.5}  # Only the values matter here, so the masks are not read.
    legend.ignore_values = legend.ignore_values or ()
    if legend.names:
        return
    if len(legend.names_in_table) == 2:
        legend.names = legend.names_in_table
    else:
        legend.names = ['background', 'foreground']


def _refuse_ambiguous_masks(data_files: DatasetFiles, mask_stats: MaskStats, legend: MaskLegend) -> None:
    """Raise an error that names the option to give, if the masks do not clearly hold one value per class."""
    if mask_stats.soft:
        raise data_files.ambiguity_error(
            f'the masks hold {len(mask_stats.values):,} values, most only along edges, so they are not index masks',
            'For one class with soft edges, give --mask-cut 128. Otherwise save them with no smoothing',
        )
    if mask_stats.clash and not data_files.options.mask_by:
        index, files = mask_stats.clash
        raise data_files.ambiguity_error(
            f'index {index} has different colours in the palettes of {abridged(files, 2)}',
            'Say what gives the class, with --mask-by colour or --mask-by index',
        )
    if mask_stats.mixed_binary and not mask_stats.mixed_depths and legend.ignore_values is None:
        with_ones, with_255 = mask_stats.mixed_binary
        raise data_files.ambiguity_error(
            f'some masks hold 0 and 1, as {with_ones} does, and the others 0 and 255, as {with_255} does',
            'If 1 and 255 are one class, give --mask-cut 1. If 255 means "unlabelled", give --ignore-value 255',
        )
    name_count = len(legend.names_in_table or legend.names)
    values_have_names = name_count > 0 and name_count >= len(mask_stats.values) - 1  # One value may be unnamed.
    if mask_stats.may_be_objects and not values_have_names and data_files.options.format != 'masks':
        raise UserError(
            f'{data_files.root}: the values of every mask run 1, 2, 3 and so on. Are they objects or classes? '
            'Give --task instances for objects, or --format masks for classes.'
        )


def _should_read_colours(data_files: DatasetFiles, mask_stats: MaskStats, legend: MaskLegend) -> bool:
    """Return whether a pixel's colour gives its class, and not its stored value."""
    if mask_stats.in_colour or data_files.options.mask_by == 'colour':
        return True
    if data_files.options.mask_by == 'index':
        return False
    if mask_stats.mixed_depths and not legend.ignore_values:
        return True
    if not legend.colour_table:
        return False
    return set(mask_stats.colours) <= set(legend.colour_table)


def _use_colours(data_files: DatasetFiles, mask_stats: MaskStats, legend: MaskLegend) -> None:
    """Give each colour a value. Without a table of colours or ``--classes``, a colour's code is its class name."""
    if legend.colour_table:
        unknown = sorted(set(mask_stats.colours) - set(legend.colour_table))
        if unknown:
            problem = f'the masks hold the colours {abridged(_hex_colours(unknown))}, which {legend.source} lacks'
            raise data_files.ambiguity_error(problem, 'Add them there')
        colours = _hex_colours(legend.colour_table)
        colour_names = legend.names_in_table
    else:
        if len(mask_stats.colours) > IGNORED:
            raise data_files.ambiguity_error(
                f'the masks hold over {IGNORED} colours', 'A mask must have one colour per class'
            )
        colours = _hex_colours(sorted(mask_stats.colours))
        colour_names = colours
        if not data_files.options.classes:
            legend.source = 'their colours'
            legend.names = ()  # A list of names does not say which colour has which name.
    legend.dataset_arguments = dict(mask_colours=tuple(colours))
    legend.value_table = dict(enumerate(colour_names))
    legend.pixel_fractions = dict.fromkeys(legend.value_table, 0.0)


def _use_cityscapes_classes(legend: MaskLegend, masks: Files) -> None:
    """If the masks are those of Cityscapes or KITTI, use their scored classes and ignore the other values."""
    table = cityscapes.class_table(masks)
    if not table:
        return
    if legend.ignore_values is None:
        legend.ignore_values = set(legend.pixel_fractions) - set(table)
    legend.value_table = {value: name for value, name in table.items() if value in legend.pixel_fractions}
    legend.source = "Cityscapes' definition"


def _take_names_from_table(data_files: DatasetFiles, legend: MaskLegend) -> None:
    """Make every row of the value table a class, unless its value is ignored."""
    unnamed = set(legend.pixel_fractions) - set(legend.value_table)
    if legend.ignore_values is None:
        legend.ignore_values = unnamed & {IGNORED}
    unknown = sorted(unnamed - set(legend.ignore_values))
    if unknown:
        problem = f'the masks hold the values {abridged(unknown, 8)}, which {legend.source} lacks'
        raise data_files.ambiguity_error(problem, 'Add them, or give --ignore-value')
    values = sorted(legend.value_table)
    legend.pixel_fractions = {value: legend.pixel_fractions.get(value, 0.0) for value in values}
    legend.names = [legend.value_table[value] for value in values if value not in legend.ignore_values]
