"""The interface that every label format implements."""

from collections.abc import Sequence
from typing import ClassVar

from mmengine.dataset import BaseDataset

from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..discovery.stats import DatasetStats

BOX_TASKS = ('detection',)
BOX_AND_MASK_TASKS = ('detection', 'instances')

# For each part of a layout: its dataset, and the items that the dataset's `read` returned.
PartContents = Sequence[tuple[BaseDataset, list[Item]]]


class Format:
    """One way to store labels.

    ``init`` calls :meth:`find`, :meth:`objection` and :meth:`prepare`, reads the labels through the format's dataset,
    and then calls :meth:`name_classes`. A subclass must implement :meth:`find`. The other methods are optional.

    Attributes:
        name: The value of ``--format``, which is also the name of the format's module.
        title: The name that messages use.
        dataset: The registry name of the dataset that reads the format.
        tasks: The tasks that the format supports. The first is the default, unless most objects have masks.
        options: The options of ``init`` that only some formats accept, and this one does. They are fields of
            :class:`DiscoveryOptions`.
        weak: Whether the format fits so many folders that it is tried only if no other format fits.
        splittable: Whether the dataset accepts the arguments of :class:`FolderDataset`, which can split it.
        needs_own_splits: Whether the data must come with a validation split, because none is drawn for it.
        sorts_classes: Whether to sort the class names, because the label files give them no order.
        least_classes: The smallest number of classes that a model can be trained on.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    dataset: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]]
    options: ClassVar[tuple[str, ...]] = ()
    weak: ClassVar[bool] = False
    splittable: ClassVar[bool] = True
    needs_own_splits: ClassVar[bool] = False
    sorts_classes: ClassVar[bool] = False
    least_classes: ClassVar[int] = 1

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Look for labels of this format in a data folder.

        Args:
            data_files: The files of the data folder.

        Returns:
            Where the labels and their images are, or ``None`` if the folder has no labels of this format.

        Raises:
            UserError: If the folder can be read in several ways, so that the user must choose.
        """
        raise NotImplementedError

    def objection(self, data_files: DatasetFiles, layout: Layout, task: str | None) -> str | None:
        """Return a reason not to use ``layout`` unless the user gives ``--format``, or ``None`` if there is none."""
        return None

    def prepare(self, data_files: DatasetFiles, layout: Layout) -> None:
        """Set what the datasets need before they can read: ``layout.classes``, and the arguments of each part."""

    def name_classes(
        self, data_files: DatasetFiles, layout: Layout, stats: DatasetStats, contents: PartContents
    ) -> None:
        """Set ``stats.classes``, after the labels have been read."""
        names = layout.classes
        if not names:
            names_in_labels: list[str] = []
            for dataset, items in contents:
                names_in_labels += dataset.classes_in(items)
            names = list(dict.fromkeys(names_in_labels))
        stats.classes = sorted(names) if self.sorts_classes else names
