"""What ``plgvit init`` chooses for a detector."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from ...errors import UserError, abridged
from ..base import CLASSES, InitDefaults, Plan, Settings, mirror_steps, step
from .label_statistics import classes_that_share_boxes, large_object_side, small_object_side, strict_nms_iou

if TYPE_CHECKING:
    from ...data.discovery.stats import DatasetStats

MIN_OBJECT_SIZE = 16  # in pixels: two cells of the finest feature map that the default detector reads
_MIN_IMAGE_SIZE = 320
_MAX_IMAGE_SIZE = 1344
_MAX_LIGHTWEIGHT_IMAGE_SIZE = 800  # above this, a CPU learns more in the same time from tiles
_LIGHTWEIGHT_TILE_INPUTS = (320, 512)  # the range of a tile's side as the model gets it
_TILE_INPUT = 1024  # for the other models
_TILE_MIN_SCORE = 0.05  # an image has dozens of tiles, and merging all their weaker boxes would slow validation
_GFL_MAX_IMAGE_SIZE = 640  # the largest input that the inherited three pyramid levels serve
_GROUP_NORM = dict(type='GN', num_groups=8)
_TEST_META_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')


def _is_two_stage(model: str) -> bool:
    return model.endswith('rcnn')


def _round_up(value: float, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)


def _tile_scale(stats: 'DatasetStats', lightweight: bool) -> float:
    """Return the factor by which tiles can shrink, so that the small objects stay large enough."""
    needed_side = MIN_OBJECT_SIZE if lightweight else 2 * MIN_OBJECT_SIZE
    return needed_side / max(small_object_side(stats), needed_side)


def _objects_outgrow(stats: 'DatasetStats', tile: int) -> bool:
    """Return whether objects can fill half a tile. The model must then learn from whole images too, and see them."""
    return large_object_side(stats) > tile / 2


def _counting_settings(stats: 'DatasetStats', plan: Plan) -> Settings:
    """Return the keys of ``test_cfg`` that tell ``predict`` what is special about this dataset."""
    settings: Settings = {}
    shared_boxes = classes_that_share_boxes(stats)
    if shared_boxes:
        settings['shared_boxes'] = shared_boxes
    if not plan.mirror:
        settings['mirror'] = False
    if plan.tile and not _objects_outgrow(stats, plan.tile):
        settings['overview'] = False
    if _is_two_stage(plan.model):  # it inherits a minimum score of 0.05, and a strict NMS
        return settings
    if plan.tile:
        settings['score_thr'] = _TILE_MIN_SCORE
    nms_iou = strict_nms_iou(stats)
    if nms_iou:
        settings['nms'] = dict(iou_threshold=nms_iou)
    return settings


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
        """Return the side of a tile that shows the objects at a good size, if whole images cannot."""
        images_must_shrink = stats.size[1] > 1.2 * _MAX_IMAGE_SIZE
        objects_become_too_small = 0 < stats.low_side * _MAX_IMAGE_SIZE < MIN_OBJECT_SIZE
        steps_are_too_slow = lightweight and self.image_size(stats, lightweight) > _MAX_LIGHTWEIGHT_IMAGE_SIZE
        if not stats.most_objects or not images_must_shrink or not (objects_become_too_small or steps_are_too_slow):
            return None

        scale = _tile_scale(stats, lightweight)
        input_side: float = _TILE_INPUT
        if lightweight:
            smallest, largest = _LIGHTWEIGHT_TILE_INPUTS
            side_for_large_objects = 2 * scale * large_object_side(stats)
            input_side = min(max(side_for_large_objects, smallest), largest)
        tile = _round_up(input_side / scale, 32)
        return tile if tile < stats.size[1] else None

    def tile_input_size(self, stats: 'DatasetStats', tile: int, lightweight: bool) -> int:
        """Return the side at which a tile shows the objects just large enough. A tile is never enlarged."""
        side = 32 * round(tile * _tile_scale(stats, lightweight) / 32)
        return min(max(side, _MIN_IMAGE_SIZE), tile)

    def notes(self, stats: 'DatasetStats', image_size: int) -> Iterator[str]:
        median_size = stats.object_side * image_size
        if 0 < median_size < MIN_OBJECT_SIZE:
            yield (
                f'At this image size, half of the objects are under {median_size:.0f} pixels. '
                'Raise --image-size, or give --tile.'
            )
        shared_boxes = [f'{first!r} with {second!r}' for first, second in classes_that_share_boxes(stats)]
        if shared_boxes:
            yield (
                f'The labels put two classes on one object: {abridged(shared_boxes)}. Such an object is counted once '
                'for each of them (shared_boxes in the config).'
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

    def _training_steps(self, stats: 'DatasetStats', plan: Plan) -> list[Settings]:
        """Return the steps that load a training sample's labels, and bring it to the input's size at a random scale."""
        size = (plan.image_size, plan.image_size)
        load_labels = self._load_annotations(stats, training=True)
        resize_and_crop = [
            step('RandomResize', scale=size, ratio_range=(0.75, 1.25), keep_ratio=True),
            step('RandomCrop', crop_size=size, allow_negative_crop=True),
        ]
        if not plan.tile:
            return [load_labels, *resize_and_crop]

        tile_arguments: Settings = dict(side=plan.tile)
        if _objects_outgrow(stats, plan.tile):
            tile_arguments['wider'] = 0.2
        if self.with_masks:
            return [step('RandomTile', **tile_arguments), load_labels, *resize_and_crop]
        if stats.value_range:
            tile_arguments['value_range'] = stats.value_range
        load_tile = step('LoadRandomTile', input_side=plan.image_size, **tile_arguments)
        return [load_tile, load_labels, step('Resize', scale=size, keep_ratio=True)]

    def pipelines(self, stats: 'DatasetStats', plan: Plan) -> Settings:
        size = (plan.image_size, plan.image_size)
        train_pipeline = [*self._training_steps(stats, plan), *mirror_steps(plan), step('PackDetInputs')]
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
        test_cfg = _counting_settings(stats, plan)
        if stats.most_objects > 70:  # the inherited limit is 100 detections in an image
            max_detections = _round_up(1.5 * stats.most_objects, 100)
            evaluator['max_dets'] = max_detections
            test_cfg.update(_test_limits(plan.model, max_detections))
        if test_cfg:
            model['test_cfg'] = test_cfg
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
