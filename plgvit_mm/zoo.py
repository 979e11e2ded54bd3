"""The tables of backbone sizes, of the models that ``init`` offers, and of the weights that come with the package.

This module imports no other part of the package, so that ``--help`` can list these choices at once.
"""

from dataclasses import dataclass
from pathlib import Path

PAPER_WINDOW_SIZE = 7
PAPER_GLOBAL_WINDOW_SIZE = 14
_WEIGHTS_FOLDER = Path(__file__).resolve().parent / 'pretrained'


@dataclass(frozen=True)
class Size:
    """One named size of PLG-ViT.

    Attributes:
        embed_dims: The channels of the first stage. Each later stage has twice as many as the one before.
        depths: The number of blocks in each of the four stages.
        head_dim: The channels of an attention head.
        head_channels: The channels of the neck and the task head that ``plgvit init`` puts on this backbone.
        window_size: The default side of the local windows.
        global_window_size: The default side of the global window.
        lightweight: Whether the size is meant for training on a CPU. ``init`` then chooses smaller images and batches,
            and no stochastic depth. ``distill`` then caches the teacher's features.
    """

    embed_dims: int
    depths: tuple[int, int, int, int]
    head_dim: int
    head_channels: int
    window_size: int = PAPER_WINDOW_SIZE
    global_window_size: int = PAPER_GLOBAL_WINDOW_SIZE
    lightweight: bool = False


SIZES = {
    # Nano is for small images, where the paper's windows would be mostly padding.
    'nano': Size(
        embed_dims=48,
        depths=(1, 1, 3, 2),
        head_dim=24,
        head_channels=64,
        window_size=4,
        global_window_size=8,
        lightweight=True,
    ),
    # The three sizes of the paper's Section 3.3.
    'tiny': Size(embed_dims=64, depths=(3, 4, 16, 4), head_dim=32, head_channels=128),
    'small': Size(embed_dims=96, depths=(3, 3, 16, 3), head_dim=24, head_channels=192),
    'base': Size(embed_dims=128, depths=(3, 3, 16, 3), head_dim=32, head_channels=256),
}
DEFAULT_SIZE = 'nano'  # for `init`
DEMO_CONFIG = 'demo_nano'


@dataclass(frozen=True)
class ModelRecipe:
    """One value of ``plgvit init --model``.

    Attributes:
        task: The name of its task.
        base_config: The shipped config that the written config inherits.
        class_name: The ``type`` by which a config of this model is recognised: the model's, or a segmenter's head's.
        out_indices: The backbone stages that the model reads, or ``None`` for all four.
        lightweight_lr_factor: The factor on the task's learning rate when the backbone is lightweight. It is above 1
            where that was measured to score better.
    """

    task: str
    base_config: str
    class_name: str
    out_indices: tuple[int, ...] | None = None
    lightweight_lr_factor: int = 1


# The first model of each task is its default.
MODELS = {
    'gfl': ModelRecipe('detection', '_base_/gfl', 'GFL', out_indices=(1, 2, 3), lightweight_lr_factor=3),
    'faster_rcnn': ModelRecipe('detection', 'faster_rcnn_plgvit_t_1x', 'FasterRCNN'),
    'retinanet': ModelRecipe('detection', 'retinanet_plgvit_t_1x', 'RetinaNet', out_indices=(1, 2, 3)),
    'mask_rcnn': ModelRecipe('instances', 'mask_rcnn_plgvit_t_1x', 'MaskRCNN'),
    'semantic_fpn': ModelRecipe('segmentation', '_base_/semantic_fpn', 'FPNHead', lightweight_lr_factor=3),
    'upernet': ModelRecipe('segmentation', 'upernet_plgvit_t_160k', 'UPerHead'),
    'classifier': ModelRecipe(
        'classification', 'plgvit_t_in1k', 'ImageClassifier', out_indices=(3,), lightweight_lr_factor=3
    ),
}
TASK_NAMES = tuple(dict.fromkeys(recipe.task for recipe in MODELS.values()))


@dataclass(frozen=True)
class Weights:
    """One file in ``plgvit_mm/pretrained``.

    Attributes:
        file_name: The name of the file.
        size: The size of its PLG-ViT backbone.
        model: The value of ``plgvit init --model`` for a whole model, or ``None`` for a backbone alone.
        backbone_tasks: The tasks whose other models start from this model's backbone. docs/evidence.md measures which
            tasks gain from that.
    """

    file_name: str
    size: str
    model: str | None = None
    backbone_tasks: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        """The location of the file."""
        return _WEIGHTS_FOLDER / self.file_name


WEIGHTS = {
    'plgvit_mm::nano': Weights('nano.safetensors', size='nano'),
    'plgvit_mm::nano-detector': Weights(
        'nano-detector.safetensors',
        size='nano',
        model='gfl',
        backbone_tasks=('detection', 'instances', 'segmentation'),
    ),
}


def models_for(task: str) -> list[str]:
    """Return the names of a task's models. The first is the default."""
    return [name for name, recipe in MODELS.items() if recipe.task == task]


def weights_for(size: str, model: str | None = None) -> str | None:
    """Return the name of the weights for a whole model, or without ``model`` for a backbone, if there are any."""
    for name, weights in WEIGHTS.items():
        if weights.size == size and weights.model == model:
            return name
    return None


def backbone_weights_for_task(size: str, task: str) -> str | None:
    """Return the name of the whole model whose backbone is the best start for a task, if there is one."""
    for name, weights in WEIGHTS.items():
        if weights.size == size and task in weights.backbone_tasks:
            return name
    return None


def sizes_with_weights() -> list[str]:
    """Return the sizes whose backbone weights come with the package."""
    return [size for size in SIZES if weights_for(size)]


def trained_models() -> list[str]:
    """Return the names of the weights that hold a whole model, and so can predict without training."""
    return [name for name, weights in WEIGHTS.items() if weights.model]
