"""The table of all patches: what each one replaces, for how long, and why."""

from enum import Enum, auto
from typing import NamedTuple

# A class or module, the name of one of its attributes, and the new value of that attribute.
Change = tuple[object, str, object]


class Lifetime(Enum):
    """When a patch is active. Only a patch that turns a crash into the right result may be permanent."""

    # From the import of the target's module until the process ends.
    PERMANENT = auto()
    # During a run of this package, or a run of MMEngine's Runner on a model with our backbone.
    RUN = auto()
    # During such a run, if the model is from MMDetection.
    DETECTION_RUN = auto()
    # During a detection run, unless the caller asks for the class order of each annotation file.
    CLASS_ORDER = auto()
    # During a run of this package only.
    PLGVIT_RUN = auto()
    # While this package predicts instance masks.
    MASK_PREDICTION = auto()


class Patch(NamedTuple):
    """One row of the table.

    Attributes:
        name: The module of this package whose ``list_changes()`` returns the replacements.
        target: What is replaced, as ``module:attribute``. A permanent patch is applied when that module is imported.
        lifetime: When the patch is active.
        reason: The defect, in one sentence. The patch's module has the details.
    """

    name: str
    target: str
    lifetime: Lifetime
    reason: str


PATCHES = (
    Patch(
        name='find_loader',
        target='pkgutil:find_loader',
        lifetime=Lifetime.PERMANENT,
        reason='MMEngine and mmcv call this function, which Python 3.14 removed.',
    ),
    Patch(
        name='lazy_registry',
        target='mmengine.registry:Registry.get, module_dict',
        lifetime=Lifetime.PERMANENT,
        reason="A registry cannot import a plugin's class at the time when a config names it.",
    ),
    Patch(
        name='config_scheme',
        target='mmengine.config:Config._get_cfg_path',
        lifetime=Lifetime.PERMANENT,
        reason="A config cannot inherit from 'plgvit_mm::...'.",
    ),
    Patch(
        name='safe_loading',
        target='mmengine.runner.checkpoint:CheckpointLoader._schemes',
        lifetime=Lifetime.PERMANENT,
        reason='MMEngine cannot read safetensors files, nor its own checkpoints from PyTorch 2.6 on.',
    ),
    Patch(
        name='stock_runner',
        target='mmengine.runner.runner:Runner.train, val, test',
        lifetime=Lifetime.PERMANENT,
        reason="MMEngine's Runner would run a model with our backbone without the patches below.",
    ),
    Patch(
        name='missing_extension',
        target='mmcv.utils.ext_loader:load_ext',
        lifetime=Lifetime.PERMANENT,
        reason='MMDetection and MMSegmentation cannot be imported without compiled mmcv.',
    ),
    Patch(
        name='roi_align',
        target='mmcv.ops.roi_align:roi_align',
        lifetime=Lifetime.PERMANENT,
        reason='mmcv-lite has no RoIAlign.',
    ),
    Patch(
        name='focal_loss',
        target='mmcv.ops.focal_loss:sigmoid_focal_loss',
        lifetime=Lifetime.PERMANENT,
        reason='mmcv-lite has no sigmoid focal loss.',
    ),
    Patch(
        name='deformable_attention',
        target='mmcv.ops.multi_scale_deform_attn:MultiScaleDeformableAttnFunction.apply',
        lifetime=Lifetime.PERMANENT,
        reason='mmcv-lite has no deformable attention on a GPU.',
    ),
    Patch(
        name='new_transformers',
        target='mmpretrain.utils.dependency:WITH_MULTIMODAL',
        lifetime=Lifetime.PERMANENT,
        reason='MMPreTrain cannot be imported beside a recent version of transformers.',
    ),
    Patch(
        name='metrics_file',
        target='mmengine.hooks:LoggerHook.after_test_epoch',
        lifetime=Lifetime.RUN,
        reason='Every rank writes the same metrics file at the same time.',
    ),
    Patch(
        name='thin_images',
        target='mmcv.image.geometric:_scale_size',
        lifetime=Lifetime.PERMANENT,
        reason='A very thin image is resized to no pixels, which ends the run.',
    ),
    Patch(
        name='image_decoder',
        target='mmcv.transforms:LoadImageFromFile.__init__, transform',
        lifetime=Lifetime.RUN,
        reason='Transparent and four-band images are misread, and the error for a damaged one names no file.',
    ),
    Patch(
        name='no_detections',
        target='mmdet.evaluation:CocoMetric.compute_metrics',
        lifetime=Lifetime.DETECTION_RUN,
        reason='A model that detects nothing gets no metrics, where its AP is 0.',
    ),
    Patch(
        name='mask_targets',
        target='mmdet.structures.mask:BitmapMasks.crop_and_resize',
        lifetime=Lifetime.DETECTION_RUN,
        reason='A whole mask is copied for every RoI.',
    ),
    Patch(
        name='half_geometry',
        target='mmdet.models:SingleRoIExtractor.forward, and the loss and prediction methods of every head',
        lifetime=Lifetime.DETECTION_RUN,
        reason='Under mixed precision, box coordinates are rounded and their areas overflow.',
    ),
    Patch(
        name='crowded_overlaps',
        target='mmdet.models.task_modules:BboxOverlaps2D.__call__',
        lifetime=Lifetime.DETECTION_RUN,
        reason='An image with thousands of objects runs out of memory.',
    ),
    Patch(
        name='category_order',
        target='mmdet.datasets.api_wrappers:COCO.get_cat_ids',
        lifetime=Lifetime.CLASS_ORDER,
        reason='Classes are numbered in the order of each annotation file, and not in the order of the config.',
    ),
    Patch(
        name='classwise_order',
        target='mmdet.evaluation:CocoMetric.results2json',
        lifetime=Lifetime.CLASS_ORDER,
        reason='The table of AP per class assumes that the category ids are sorted.',
    ),
    Patch(
        name='strict_loading',
        target='mmengine.runner.checkpoint:CheckpointLoader._get_checkpoint_loader',
        lifetime=Lifetime.PLGVIT_RUN,
        reason='On an older PyTorch, a checkpoint file that MMEngine loads can run code.',
    ),
    Patch(
        name='whole_masks',
        target='mmdet.models:FCNMaskHead._predict_by_feat_single',
        lifetime=Lifetime.MASK_PREDICTION,
        reason='The masks of a large image take gigabytes of memory.',
    ),
)
