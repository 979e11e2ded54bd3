"""What ``plgvit init`` chooses for a detector."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from ...errors import UserError
from ..base import CLASSES, InitDefaults, Plan, Settings, step

if TYPE_CHECKING:
    from ...data.discovery.stats import DatasetStats

MIN_OBJECT_SIZE = 16  # in pixels: two cells of the finest feature map that the default detector reads
_MIN_IMAGE_SIZE = 320
_MAX_IMAGE_SIZE = 1344
_GFL_MAX_IMAGE_SIZE = 640  # the largest input that the inherited three pyramid levels serve
_GROUP_NORM = dict(type='GN', num_groups=8)
_TEST_META_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')


def _is_two_stage(model: str) -> bool:
    return model.endswith('rcnn')


def _round_up(value: float, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)


def _random_tile(stats: 'DatasetStats', side: int) -> Settings:
    """Return the transform that cuts training tiles. If objects can fill half a tile, some tiles show a wider area."""
    largest_object = stats.high_side * stats.size[1]
    if largest_object > side / 2:
        return step('RandomTile', side=side, wider=0.2)
    return step('RandomTile', side=side)


def _test_limits(model: str, max_detections: int) -> Settings:
    """Return the ``test_cfg`` that lets a model report this many objects in an image."""
    if not _is_two_stage(model):
        return dict(nms_pre=10 * max_detections, max_per_img=max_detections)
    proposals = max(1000, 6 * max_detections)
    return dict(rpn=dict(nms_pre=proposals, max_per_img=proposals), rcnn=dict(max_per_img=max_detections))


class DetectionDefaults(InitDefaults):
    """What ``plgvit init`` chooses for a detector of boxes.

    Attributes:
        with_masks: Whether the model has a mask head.
    """

    models = dict(gfl='_base_/gfl', faster_rcnn='faster_rcnn_plgvit_t_1x', retinanet='retinanet_plgvit_t_1x')
    least_epochs = 12
    with_masks: ClassVar[bool] = False

    def image_size(self, stats: 'DatasetStats', lightweight: bool) -> int:
        """Return the images' own size, within the usual range. A lightweight model gets just what the objects need."""
        # The object sizes are fractions of the image's long side.
        if lightweight:
            side = _round_up(1.25 * MIN_OBJECT_SIZE / max(stats.small_class_side, 1e-6), 32)
        else:
            side_for_objects = round(2 * MIN_OBJECT_SIZE / max(stats.object_side, 1e-6))
            side = max(stats.size[1], side_for_objects)
        return min(max(side, _MIN_IMAGE_SIZE), _MAX_IMAGE_SIZE)

    def tile_size(self, stats: 'DatasetStats', lightweight: bool) -> int | None:
        images_must_shrink = stats.size[1] > 1.2 * _MAX_IMAGE_SIZE
        objects_become_too_small = 0 < stats.low_side * _MAX_IMAGE_SIZE < MIN_OBJECT_SIZE
        if images_must_shrink and objects_become_too_small:
            return 512 if lightweight else 1024
        return None

    def notes(self, stats: 'DatasetStats', image_size: int) -> Iterator[str]:
        median_size = stats.object_side * image_size
        if 0 < median_size < MIN_OBJECT_SIZE:
            yield (
                f'At this image size, half of the objects are under {median_size:.0f} pixels. '
                'Raise --image-size, or give --tile.'
            )

    def _load_annotations(self, stats: 'DatasetStats', training: bool) -> Settings:
        if not self.with_masks:
            return step('LoadAnnotations', with_bbox=True)
        if not stats.crowded:
            return step('LoadAnnotations', with_bbox=True, with_mask=True)
        # As a bitmap, each object's mask would be as large as the image. That is too much for crowded images.
        if training:
            return step('LoadAnnotations', with_bbox=True, with_mask=True, poly2mask=False)
        return step('LoadAnnotations', with_bbox=True)

    def pipelines(self, stats: 'DatasetStats', plan: Plan) -> Settings:
        size = (plan.image_size, plan.image_size)
        train_pipeline = [
            self._load_annotations(stats, training=True),
            step('RandomResize', scale=size, ratio_range=(0.75, 1.25), keep_ratio=True),
            step('RandomCrop', crop_size=size, allow_negative_crop=True),
            step('RandomFlip', prob=0.5),
            step('PackDetInputs'),
        ]
        if plan.tile:
            train_pipeline.insert(0, _random_tile(stats, plan.tile))
        test_pipeline = [
            step('Resize', scale=size, keep_ratio=True),
            self._load_annotations(stats, training=False),
            step('PackDetInputs', meta_keys=_TEST_META_KEYS),
        ]
        return dict(largest_input=size, train_pipeline=train_pipeline, test_pipeline=test_pipeline)

    def images_a_pass(self, plan: Plan) -> int:
        return 4 if plan.image_size <= 800 else 2

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        if not _is_two_stage(model):
            return dict(
                neck=dict(in_channels=backbone_channels[1:], out_channels=head_channels),
                bbox_head=dict(in_channels=head_channels, feat_channels=head_channels),
            )
        roi_head = dict(
            bbox_roi_extractor=dict(out_channels=head_channels),
            bbox_head=dict(in_channels=head_channels, fc_out_channels=4 * head_channels),
        )
        if self.with_masks:
            roi_head['mask_roi_extractor'] = dict(out_channels=head_channels)
            roi_head['mask_head'] = dict(in_channels=head_channels, conv_out_channels=head_channels)
        return dict(
            neck=dict(in_channels=backbone_channels, out_channels=head_channels),
            rpn_head=dict(in_channels=head_channels, feat_channels=head_channels),
            roi_head=roi_head,
        )

    def _one_stage_heads(self, plan: Plan) -> Settings:
        model: Settings = dict(bbox_head=dict(num_classes=CLASSES, stacked_convs=2, norm_cfg=_GROUP_NORM))
        if plan.model == 'gfl' and plan.image_size > _GFL_MAX_IMAGE_SIZE:
            # GFL's boxes reach at most 16 cells to each side, so a larger input needs coarser pyramid levels.
            level_count = 3 + math.ceil(math.log2(plan.image_size / _GFL_MAX_IMAGE_SIZE))
            strides = [8 * 2**level for level in range(level_count)]
            model['neck'] = dict(num_outs=level_count, add_extra_convs='on_output')
            model['bbox_head']['anchor_generator'] = dict(strides=strides)
        return model

    def _two_stage_heads(self, stats: 'DatasetStats', head_channels: int) -> Settings:
        roi_head: Settings = dict(bbox_head=dict(num_classes=CLASSES))
        if self.with_masks:
            roi_head['mask_head'] = dict(num_classes=CLASSES, num_convs=2, norm_cfg=_GROUP_NORM)
        model: Settings = dict(neck=dict(norm_cfg=_GROUP_NORM), roi_head=roi_head)
        if 2 * stats.most_objects <= head_channels:  # crowded images need all of the inherited 512 sampled regions
            model['train_cfg'] = dict(rcnn=dict(sampler=dict(num=2 * head_channels)))
        return model

    def heads(self, stats: 'DatasetStats', plan: Plan, head_channels: int) -> Settings:
        if _is_two_stage(plan.model):
            model = self._two_stage_heads(stats, head_channels)
        else:
            model = self._one_stage_heads(plan)
        evaluator = dict(_delete_=True, type='InstanceMetric', metric=['bbox', 'segm'] if self.with_masks else 'bbox')
        if stats.most_objects > 70:  # the inherited limit is 100 detections in an image
            max_detections = _round_up(1.5 * stats.most_objects, 100)
            evaluator['max_dets'] = max_detections
            model['test_cfg'] = _test_limits(plan.model, max_detections)
        return dict(model=model, val_evaluator=evaluator)


class InstanceDefaults(DetectionDefaults):
    """What ``plgvit init`` chooses for instance segmentation."""

    models = dict(mask_rcnn='mask_rcnn_plgvit_t_1x')
    with_masks = True

    def dataset_options(self, stats: 'DatasetStats') -> Settings:
        return dict(with_mask='polygons' if stats.crowded else True)

    def notes(self, stats: 'DatasetStats', image_size: int) -> Iterator[str]:
        if not stats.outlined:
            raise UserError(
                f'{stats.root}: the labels have boxes, but no polygons or masks to learn from. Use --task detection.'
            )
        yield from super().notes(stats, image_size)
        if stats.outlined < 0.95:
            yield (
                f'{1 - stats.outlined:.0%} of the objects have only a box, and no polygon or mask. '
                '--task detection uses all objects.'
            )
