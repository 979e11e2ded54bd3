"""What a task must supply. Nothing in this package imports PyTorch until a method needs it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from PIL import Image

from ..data.images import IMAGE_SUFFIXES, write_image
from ..errors import UserError
from ..files import write_text
from ..pictures import Canvas

if TYPE_CHECKING:
    from ..data.facts import Survey
    from .graphs import Graph

Settings = dict[str, Any]


class Name(str):
    """A variable or an expression in a written config."""


CLASSES = Name("len(metainfo['classes'])")


def step(kind: str, **arguments: Any) -> Settings:
    return dict(type=kind, **arguments)


@dataclass(frozen=True)
class Plan:
    """What ``init`` chose."""

    model: str
    arch: str  # the size of PLG-ViT; with a timm backbone, the size whose recipe it gets
    image_size: int  # the long side; for a classifier, both; with tiles, a tile's
    batch: int
    epochs: int
    steps: int
    notes: tuple[str, ...]
    weights: str | None = None
    crop: int = 512  # the side of a segmenter's training crops
    tile: int | None = None
    repeats: int = 1  # of each image in an epoch, where a sample is only one tile of it

    @property
    def task(self) -> str:
        from . import TASK_OF

        return TASK_OF[self.model]


@dataclass(eq=False)
class Result:
    """A prediction for one image, in that image's pixels.

    Attributes:
        image: The input, in BGR order.
        classes: The name of each label.
        path: The input's file, if it had one.
    """

    image: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    path: Path | None = field(default=None, kw_only=True)

    def _named(self, label: int, **more: Any) -> Settings:
        return dict(label=int(label), name=self.classes[label], **more)

    def _record(self) -> Settings:
        raise NotImplementedError

    def paint(self, canvas: Canvas) -> None:
        raise NotImplementedError

    def amounts(self) -> np.ndarray:
        """For each label: its objects, its pixels, or 1 for a classifier's choice."""
        raise NotImplementedError

    def mask_image(self) -> np.ndarray | None:
        """What ``infer`` saves under ``masks/``, if anything."""
        return None

    def counts(self) -> dict[str, int]:
        """:meth:`amounts`, by the name of each class."""
        return dict(zip(self.classes, self.amounts().tolist(), strict=True))

    def to_dict(self) -> Settings:
        """As JSON's types."""
        return dict(width=self.image.shape[1], height=self.image.shape[0], **self._record())

    def canvas(self, longest: int = 4096) -> Canvas:
        self.paint(canvas := Canvas(self.image, self.classes, (min(320, longest), longest)))
        return canvas

    def draw(self) -> Image.Image:
        """The image with the prediction on it, scaled to a long side of 320 to 4,096 pixels."""
        return self.canvas().image

    def save(self, path: str | Path) -> None:
        """Write :meth:`to_dict` to a ``.json`` file, or :meth:`draw` to an image file."""
        suffix = Path(path).suffix.lower()
        if suffix == '.json':
            write_text(path, json.dumps(self.to_dict()))
        elif suffix in IMAGE_SUFFIXES:
            write_image(path, self.canvas().bgr())
        else:
            raise UserError(f'{path}: the name must end in .json, or as an image does, such as in .jpg.')


class Task:
    """One task's config, results, pictures, scores and export.

    A *sample* is upstream's data sample. ``meta`` is what a checkpoint knows of its dataset, with ``classes``.

    Attributes:
        scope: The upstream project that has its heads.
        unit: What ``check`` counts.
        models: The shipped config that each of ``init``'s models inherits. The first is the default.
        best: The score that chooses the best checkpoint.
        visualiser, picture_hook: Upstream's classes that draw a test's predictions.
        rate: The learning rate that ``init`` starts from.
        paper_shape: The input at which the paper counts its cost.
        batches: The range of ``init``'s batch.
        least_epochs: The fewest that ``init`` chooses.
        thresholded: Whether its results depend on a score threshold.
        whole_batches: Whether a head's batch norm needs every batch to be full.
    """

    name: ClassVar[str]
    scope: ClassVar[str]
    unit: ClassVar[str]
    models: ClassVar[dict[str, str]]
    best: ClassVar[str]
    visualiser: ClassVar[str]
    picture_hook: ClassVar[str]
    rate: ClassVar[float] = 2e-3
    paper_shape: ClassVar[tuple[int, int]]
    batches: ClassVar[tuple[int, int]] = (4, 16)
    least_epochs: ClassVar[int] = 30
    whole_batches: ClassVar[bool] = False
    thresholded: ClassVar[bool] = False

    # The config that `init` writes.

    def image_size(self, found: 'Survey', nano: bool) -> int:
        raise NotImplementedError

    def tile_size(self, found: 'Survey', nano: bool) -> int | None:
        """A tile's side, if shrinking the images would lose too much."""
        return None

    def notes(self, found: 'Survey', image_size: int) -> Iterator[str]:
        """What the user should know. It raises if the labels cannot serve this task."""
        return iter(())

    def pipelines(self, found: 'Survey', plan: Plan) -> Settings:
        """``train_pipeline`` and ``test_pipeline``, less the step that loads the image, and any other keys."""
        raise NotImplementedError

    def dataset_options(self, found: 'Survey') -> Settings:
        return {}

    def images_a_pass(self, plan: Plan) -> int:
        raise NotImplementedError

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        """Return the keys of the config's ``model`` that count channels.

        Args:
            model: One of :attr:`models`.
            backbone_channels: The backbone's channels at the strides 4, 8, 16 and 32.
            head_channels: The channels inside the neck and the heads.
        """
        raise NotImplementedError

    def heads(self, found: 'Survey', plan: Plan, head_channels: int) -> Settings:
        """Return ``val_evaluator``, and the keys of ``model`` that depend on the data."""
        raise NotImplementedError

    # Results and pictures.

    def sample_of(self, model: Any, batch: Settings) -> list[Any]:
        """``model.test_step``, in memory that does not grow with the product of pixels and objects or classes."""
        return type(model).test_step(model, batch)  # the model's own may be a tiled one, which calls this

    def result(self, sample: Any, image: np.ndarray, meta: Mapping[str, Any], threshold: float) -> Result:
        raise NotImplementedError

    def fill(self, sample: Any, result: Any) -> None:
        """Put a result into a sample, for upstream's metrics."""
        raise NotImplementedError

    def tiled(self, predict: Any, image: np.ndarray, side: int, threshold: float) -> Result:
        """Merge the results of ``predict(tiles, threshold)``."""
        raise UserError('--tile is for detectors and segmenters.')

    def augmented(self, predict: Any, image: np.ndarray, threshold: float) -> Result:
        """Merge the results of ``predict(images, threshold, zoom)`` for mirrored and scaled views."""
        raise UserError('--tta needs a detector, or for a test tta_model and tta_pipeline in the config.')

    def paint_labels(self, image: np.ndarray, sample: Any, classes: Sequence[str]) -> Canvas:
        """A training sample, for ``check``."""
        raise NotImplementedError

    # Scores.

    def set_pictures(self, cfg: Any, hook: Settings, folder: str | None) -> None:
        """Turn on upstream's visualisation hook."""
        raise NotImplementedError

    def set_output(self, cfg: Any, evaluators: list[Any], out: str) -> None:
        """Have a test save its predictions."""
        raise NotImplementedError

    def observe(self, sample: Any, item: Mapping[str, Any], classes: Sequence[str], with_masks: bool) -> Any:
        """The little that a report needs of an image, whose record is ``item``. ``None`` if it has no labels."""
        raise NotImplementedError

    def threshold(self, observed: list[Any]) -> float | None:
        """The score threshold that suits these validation images."""
        return None

    def report(self, observed: list[Any], meta: Mapping[str, Any]) -> Any:
        """A :class:`~plgvit_mm.evaluation.page.Report`."""
        raise NotImplementedError

    # Export.

    def graph(self, model: Any, batched: bool = False) -> 'Graph':
        """``batched`` asks for a free batch size, where that takes another output."""
        raise NotImplementedError

    def compare(self, outputs: Sequence[np.ndarray], sample: Any) -> str:
        """Say how close a graph's outputs are to PyTorch's sample, or raise."""
        raise NotImplementedError

    def from_graph(self, outputs: Sequence[np.ndarray], image: np.ndarray, size: Any, meta: Any, low: float) -> Result:
        """The result for ``image``, of which the graph saw a copy of height and width ``size``."""
        raise NotImplementedError
