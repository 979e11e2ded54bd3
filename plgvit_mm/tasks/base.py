"""What a task contributes to the config that ``plgvit init`` writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ..data.discovery.stats import DatasetStats

Settings = dict[str, Any]  # a part of a config


class Name(str):
    """A variable or an expression, which is written into a config without quotes."""


CLASSES = Name("len(metainfo['classes'])")


def step(kind: str, **arguments: Any) -> Settings:
    """Return the config that builds the registered class ``kind`` with these arguments."""
    return dict(type=kind, **arguments)


@dataclass(frozen=True)
class Plan:
    """The model, sizes and schedule that ``init`` chose for a dataset.

    Attributes:
        model: One of the task's models, such as ``'gfl'``.
        arch: The size of PLG-ViT. With a timm backbone, the size whose training settings it gets.
        image_size: The long side of the model's input. For a classifier it is both sides, and with tiles a tile's.
        batch: The number of images in one optimiser step.
        epochs: The number of epochs.
        steps: The number of optimiser steps in the whole run.
        notes: What the user should know about these choices.
        weights: The weights that training starts from.
        crop: The side of a segmenter's training crops.
        tile: The side of a tile in the image's own pixels, if the images are cut into tiles.
        repeats: How often an epoch uses each image. It is above 1 if a sample is only one tile of the image.
        mirror: Whether training also uses mirrored images.
        mirroring: That choice and its reason, in words.
    """

    model: str
    arch: str
    image_size: int
    batch: int
    epochs: int
    steps: int
    notes: tuple[str, ...]
    weights: str | None = None
    crop: int = 512
    tile: int | None = None
    repeats: int = 1
    mirror: bool = True
    mirroring: str = 'yes'

    @property
    def task(self) -> str:
        """The name of the model's task."""
        from . import TASK_OF  # the package imports this module first

        return TASK_OF[self.model]


def mirror_steps(plan: Plan) -> list[Settings]:
    """Return the step of a training pipeline that mirrors half of the images, or none if the plan forbids it."""
    return [step('RandomFlip', prob=0.5)] if plan.mirror else []


class InitDefaults(ABC):
    """The choices that ``plgvit init`` makes for one task, from the statistics of a dataset.

    Attributes:
        models: The models that ``init`` offers, each with the shipped config that it inherits. The first is the
            default.
        rate: The base learning rate.
        batches: The smallest and the largest batch size that ``init`` chooses.
        least_epochs: The smallest number of epochs that ``init`` chooses.
        whole_batches: Whether a batch norm in the head needs every batch to be full.
    """

    models: ClassVar[dict[str, str]]
    rate: ClassVar[float] = 2e-3
    batches: ClassVar[tuple[int, int]] = (4, 16)
    least_epochs: ClassVar[int] = 30
    whole_batches: ClassVar[bool] = False

    @abstractmethod
    def image_size(self, stats: 'DatasetStats', lightweight: bool) -> int:
        """Return the long side of the model's input. A ``lightweight`` model is one that should train on a CPU too."""

    def tile_size(self, stats: 'DatasetStats', lightweight: bool) -> int | None:
        """Return the side of a tile if shrinking the images would lose too much detail, and otherwise ``None``."""
        return None

    def tile_input_size(self, stats: 'DatasetStats', tile: int, lightweight: bool) -> int:
        """Return the side to which a tile is resized for the model."""
        return tile

    def notes(self, stats: 'DatasetStats', image_size: int) -> Iterator[str]:
        """Yield what the user should know. Raise a ``UserError`` if the labels cannot train this task."""
        return iter(())

    @abstractmethod
    def pipelines(self, stats: 'DatasetStats', plan: Plan) -> Settings:
        """Return ``train_pipeline`` and ``test_pipeline``, and any related keys.

        They leave out the loading of the image, unless the first step is ``LoadRandomTile``.
        """

    def dataset_options(self, stats: 'DatasetStats') -> Settings:
        """Return the arguments that this task adds to each dataset."""
        return {}

    @abstractmethod
    def images_a_pass(self, plan: Plan) -> int:
        """Return the largest micro-batch size, which is the number of images in one forward pass."""

    @abstractmethod
    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        """Return the keys of the config's ``model`` that count channels.

        Args:
            model: One of :attr:`models`.
            backbone_channels: The backbone's channels at the strides 4, 8, 16 and 32.
            head_channels: The channels inside the neck and the heads.
        """

    @abstractmethod
    def heads(self, stats: 'DatasetStats', plan: Plan, head_channels: int) -> Settings:
        """Return ``val_evaluator``, and the keys of ``model`` that depend on the data."""
