"""Boxes, and boxes with a mask each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..data.outlines import Patch, Runs, encode
from ..errors import UserError
from ..pictures import Canvas
from . import tiling
from .base import CLASSES, Plan, Result, Settings, Task, step

if TYPE_CHECKING:
    from ..data.facts import Survey
    from .graphs import Graph

SMALLEST_OBJECT = 16  # pixels: two cells of the finest map that the default detector reads
_LARGEST_IMAGE = 1344
_GROUP_NORM = dict(type='GN', num_groups=8)


@dataclass(eq=False)
class Detections(Result):
    """The objects in one image, the best first.

    Attributes:
        boxes: ``(N, 4)``: x1, y1, x2, y2.
        scores: ``(N,)``, from 0 to 1. A panoptic model's segments have none, and get NaN.
        labels: ``(N,)``: places in ``classes``.
        runs: Each object's mask as COCO's run lengths, if the model predicts masks.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    runs: list[Runs] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def masks(self) -> np.ndarray | None:
        """``(N, H, W)`` booleans, made on each use. For a large image, ``runs`` is far smaller."""
        if self.runs is None:
            return None
        masks = np.zeros((len(self), *self.image.shape[:2]), bool)
        for mask, patch in zip(masks, map(Patch.decode, self.runs), strict=True):
            mask[patch.top : patch.box[3], patch.left : patch.box[2]] = patch.pixels
        return masks

    def amounts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))

    def instances(self) -> list[Settings]:
        """As the records of a dataset, which the label formats write."""
        runs: Sequence[Runs | None] = self.runs or (None,) * len(self)
        rows = zip(self.boxes.tolist(), self.labels.tolist(), self.scores.tolist(), runs, strict=True)
        return [dict(bbox=box, bbox_label=label, score=score, mask=mask) for box, label, score, mask in rows]

    def _record(self) -> Settings:
        objects = []
        for item in self.instances():
            score = None if math.isnan(item['score']) else round(item['score'], 4)
            entry = self._named(item['bbox_label'], score=score, box=[round(value, 2) for value in item['bbox']])
            objects.append(dict(entry, mask=item['mask']) if item['mask'] else entry)
        return dict(objects=objects)

    def paint(self, canvas: Canvas) -> None:
        for label, patch in zip(self.labels, map(Patch.decode, self.runs or ()), strict=False):
            canvas.tint(patch.pixels, canvas.colours[label], patch.left, patch.top)
        canvas.instances(self.boxes, self.labels, None if np.isnan(self.scores).any() else self.scores)
        canvas.legend(self.labels)

    def _objects(self, view: int) -> Iterator[tiling.Found]:
        for index, box in enumerate(self.boxes):
            patch = Patch.decode(self.runs[index]) if self.runs else None
            yield tiling.Found(box, float(np.nan_to_num(self.scores[index], nan=1)), self.labels[index], patch, view)

    def _with(self, image: np.ndarray, objects: Sequence[tiling.Found], threshold: float) -> 'Detections':
        kept = sorted((item for item in objects if item.score >= threshold), key=lambda item: -item.score)
        boxes = np.array([item.box for item in kept], np.float32).reshape(-1, 4).clip(0, image.shape[1::-1] * 2)
        scores, labels = np.array([item.score for item in kept], np.float32), np.array([i.label for i in kept], int)
        runs = None if self.runs is None else [item.patch.encode(*image.shape[:2]) for item in kept if item.patch]
        return Detections(image, self.classes, boxes.astype(np.float32), scores, labels, runs)


def _segments(sample: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Runs]]:
    """A panoptic map's things and stuff. A pixel holds its label, plus 1,000 times the number of its thing."""
    ids = sample.pred_panoptic_seg.sem_seg[0].cpu().numpy()
    numbers = np.unique(ids)
    patches = [Patch.of(ids == number) for number in numbers]
    boxes = np.array([patch.box for patch in patches], np.float32)
    return boxes, np.full(len(boxes), np.nan), numbers % 1000, [patch.encode(*ids.shape) for patch in patches]


class DetectionTask(Task):
    name, scope, unit = 'detection', 'mmdet', 'Objects'
    models = dict(gfl='_base_/gfl', faster_rcnn='faster_rcnn_plgvit_t_1x', retinanet='retinanet_plgvit_t_1x')
    best = 'coco/bbox_mAP'
    visualiser, picture_hook = 'DetLocalVisualizer', 'DetVisualizationHook'
    paper_shape = (800, 1280)
    least_epochs = 12
    thresholded = True
    with_masks = False

    def image_size(self, found: 'Survey', nano: bool) -> int:
        """The images' own size, within the usual range. Nano, made for CPUs too, takes what the objects need."""
        if nano:
            side = 32 * math.ceil(1.25 * SMALLEST_OBJECT / max(found.small_class_side, 1e-6) / 32)
        else:
            side = max(found.size[1], round(2 * SMALLEST_OBJECT / max(found.object_side, 1e-6)))
        return min(max(side, 320), _LARGEST_IMAGE)

    def tile_size(self, found: 'Survey', nano: bool) -> int | None:
        shrunk = found.size[1] > 1.2 * _LARGEST_IMAGE and 0 < found.low_side * _LARGEST_IMAGE < SMALLEST_OBJECT
        return (512 if nano else 1024) if shrunk else None

    def notes(self, found: 'Survey', image_size: int) -> Iterator[str]:
        if 0 < (side := found.object_side * image_size) < SMALLEST_OBJECT:
            yield f'At this size half of the objects are under {side:.0f} pixels. Raise --image-size, or give --tile.'

    def pipelines(self, found: 'Survey', plan: Plan) -> Settings:
        size = (plan.image_size, plan.image_size)
        labels = step('LoadAnnotations', with_bbox=True)
        # As pixels, each object's mask would be as large as the image.
        masks = dict(with_mask=True, **(dict(poly2mask=False) if found.crowded else {})) if self.with_masks else {}
        zoom = step('RandomResize', scale=size, ratio_range=(0.75, 1.25), keep_ratio=True)
        augment = [zoom, step('RandomCrop', crop_size=size, allow_negative_crop=True), step('RandomFlip', prob=0.5)]
        keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')
        large = plan.tile and found.high_side * found.size[1] > plan.tile / 2
        cut = [step('RandomTile', side=plan.tile, **(dict(wider=0.2) if large else {}))] if plan.tile else []
        return dict(
            largest_input=size,
            train_pipeline=[*cut, labels | masks, *augment, step('PackDetInputs')],
            test_pipeline=[
                step('Resize', scale=size, keep_ratio=True),
                labels | ({} if found.crowded else masks),
                step('PackDetInputs', meta_keys=keys),
            ],
        )

    def dataset_options(self, found: 'Survey') -> Settings:
        return dict(with_mask='polygons' if found.crowded else True) if self.with_masks else {}

    def images_a_pass(self, plan: Plan) -> int:
        return 4 if plan.image_size <= 800 else 2

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        if not model.endswith('rcnn'):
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

    def _one_stage(self, plan: Plan) -> Settings:
        model: Settings = dict(bbox_head=dict(num_classes=CLASSES, stacked_convs=2, norm_cfg=_GROUP_NORM))
        if plan.model == 'gfl' and plan.image_size > 640:  # a level reaches 16 of its cells to each side
            strides = [8 * 2**level for level in range(math.ceil(math.log2(plan.image_size / 640)) + 3)]
            model['neck'] = dict(num_outs=len(strides), add_extra_convs='on_output')
            model['bbox_head']['anchor_generator'] = dict(strides=strides)
        return model

    def _two_stage(self, found: 'Survey', head_channels: int) -> Settings:
        roi_head: Settings = dict(bbox_head=dict(num_classes=CLASSES))
        if self.with_masks:
            roi_head['mask_head'] = dict(num_classes=CLASSES, num_convs=2, norm_cfg=_GROUP_NORM)
        model: Settings = dict(neck=dict(norm_cfg=_GROUP_NORM), roi_head=roi_head)
        if 2 * found.most_objects <= head_channels:  # crowded images need all of the inherited 512 samples
            model['train_cfg'] = dict(rcnn=dict(sampler=dict(num=2 * head_channels)))
        return model

    def heads(self, found: 'Survey', plan: Plan, head_channels: int) -> Settings:
        two = plan.model.endswith('rcnn')
        model = self._two_stage(found, head_channels) if two else self._one_stage(plan)
        metric = dict(_delete_=True, type='InstanceMetric', metric=['bbox', 'segm'] if self.with_masks else 'bbox')
        if found.most_objects > 70:  # the inherited limit is 100 an image
            metric['max_dets'] = limit = -(-3 * found.most_objects // 200) * 100
            proposals = dict(nms_pre=max(1000, 6 * limit), max_per_img=max(1000, 6 * limit))
            stages = dict(rpn=proposals, rcnn=dict(max_per_img=limit))
            model['test_cfg'] = stages if two else dict(nms_pre=10 * limit, max_per_img=limit)
        return dict(model=model, val_evaluator=metric)

    def sample_of(self, model: Any, batch: Settings) -> list[Any]:
        from ..compat import scoped, whole_masks

        with scoped.changed(whole_masks.CHANGES):
            return super().sample_of(model, batch)

    def result(self, sample: Any, image: np.ndarray, meta: Mapping[str, Any], threshold: float) -> Detections:
        runs: Any
        if 'pred_panoptic_seg' in sample:
            boxes, scores, labels, runs = _segments(sample)
            kept = (labels < len(meta['classes'])).nonzero()[0]  # the next label is for unclaimed pixels
        else:
            found = sample.pred_instances
            boxes, scores = (values.float().cpu().numpy() for values in (found.bboxes, found.scores))
            labels = found.labels.cpu().numpy()
            kept = np.argsort(-scores, kind='stable')[: np.count_nonzero(scores >= threshold)]
            runs = found.get('masks')
        if runs is not None:
            runs = [runs[n] if isinstance(runs, list) else encode(runs[n : n + 1].cpu().numpy())[0] for n in kept]
        return Detections(image, meta['classes'], boxes[kept], scores[kept], labels[kept], runs)

    def fill(self, sample: Any, result: Any) -> None:
        import torch
        from mmengine.structures import InstanceData

        columns = dict(bboxes=result.boxes, scores=result.scores, labels=result.labels)
        masks = {} if result.runs is None else dict(masks=result.runs)
        sample.pred_instances = InstanceData(**{key: torch.from_numpy(v) for key, v in columns.items()}, **masks)

    def tiled(self, predict: Any, image: np.ndarray, side: int, threshold: float) -> Detections:
        objects, view, (height, width) = [], 0, image.shape[:2]
        for corners, parts in tiling.tiles(image, side):
            for (left, top), result in zip(corners, predict(parts, threshold), strict=True):
                view += 1
                for item in result._objects(view):
                    box = item.box + (left, top, left, top)
                    patch = item.patch and Patch(item.patch.pixels, item.patch.left + left, item.patch.top + top)
                    cut = tiling.is_cut(box, left, top, side, height, width)
                    if box[0] < width - 1 and box[1] < height - 1:  # not in the padding
                        objects.append(tiling.Found(box, item.score, item.label, patch, view, cut))
        overview = list(predict([image], threshold)[0]._objects(0)) if view > 1 else []
        return result._with(image, tiling.stitched(objects, overview, side), threshold)

    def augmented(self, predict: Any, image: np.ndarray, threshold: float) -> Detections:
        objects, width, views = [], image.shape[1], [(zoom, flip) for zoom in (1, 0.8, 1.2) for flip in (False, True)]
        for view, (zoom, flip) in enumerate(views):
            [result] = predict([np.ascontiguousarray(image[:, ::-1]) if flip else image], threshold / 3, zoom)
            for item in result._objects(view):
                box, patch = item.box, item.patch
                if flip:
                    box = box[[2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
                    patch = patch and Patch(patch.pixels[:, ::-1], width - patch.box[2], patch.top)
                objects.append(tiling.Found(box, item.score, item.label, patch, view))
        return result._with(image, tiling.fused(objects, len(views)), threshold)

    def paint_labels(self, image: np.ndarray, sample: Any, classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (480, 480))
        for key in ('ignored_instances', 'gt_instances'):
            if key in sample and len(found := sample.get(key)):
                boxes = getattr(found.bboxes, 'tensor', found.bboxes).numpy()
                masks = (found.masks[n].to_ndarray()[0] for n in range(len(found))) if 'masks' in found else None
                canvas.instances(boxes, found.labels.tolist(), masks=masks, ignored=key == 'ignored_instances')
        canvas.legend(sample.gt_instances.labels.tolist() if 'labels' in sample.get('gt_instances', ()) else ())
        return canvas

    def set_pictures(self, cfg: Any, hook: Settings, folder: str | None) -> None:
        hook.update(draw=True, test_out_dir=folder)

    def set_output(self, cfg: Any, evaluators: list[Any], out: str) -> None:
        if out.endswith('.json') and evaluators[0].type == 'BDD100KMetric':
            evaluators[0].submission = out
        elif out.endswith('.json'):
            cfg.coco_results = out
        elif out.endswith(('.pkl', '.pickle')):
            cfg.test_evaluator = [*evaluators, dict(type='DumpDetResults', out_file_path=out)]
        else:
            raise UserError(f"--out {out}: the name must end in .pkl, or in .json for COCO's or BDD100K's results.")

    def observe(self, sample: Any, item: Mapping[str, Any], classes: Sequence[str], with_masks: bool) -> Any:
        from ..evaluation.coco import Scored

        if 'pred_instances' not in sample or 'instances' not in item:
            return None
        found = sample.pred_instances
        columns = {key: found.get(key) for key in ('bboxes', 'scores', 'labels', 'masks')[: 3 + with_masks]}
        bare = type(sample)(pred_instances=type(found)(**{k: v for k, v in columns.items() if v is not None}))
        result = self.result(bare, np.empty(0), dict(classes=classes), 0)
        size, number = tuple(sample.ori_shape), item.get('source_id', item.get('img_id'))
        truth = [{key: value for key, value in box.items() if key != 'mask'} for box in item['instances']]
        return Scored(item['img_path'], size, truth, result.boxes, result.scores, result.labels, result.runs, number)

    def threshold(self, observed: list[Any]) -> float | None:
        from ..evaluation.matching import best_threshold

        return best_threshold(observed)

    def report(self, observed: list[Any], meta: Mapping[str, Any]) -> Any:
        from ..evaluation.box_report import box_report

        return box_report(observed, meta)

    def graph(self, model: Any, batched: bool = False) -> 'Graph':
        from .detector_graph import DetectorGraph

        return DetectorGraph(model, batched)

    def compare(self, outputs: Sequence[np.ndarray], sample: Any) -> str:
        from .detector_graph import same_objects

        return same_objects(outputs, sample.pred_instances)

    def from_graph(self, outputs: Sequence[np.ndarray], image: np.ndarray, size: Any, meta: Any, low: float) -> Result:
        boxes, scores, labels, *masks = (column[outputs[1] >= low] for column in outputs)
        boxes = boxes * np.tile(np.divide(image.shape[1::-1], size[::-1], dtype=np.float32), 2)
        runs = [patch.encode(*image.shape[:2]) for patch in map(_pasted, masks[0], boxes)] if masks else None
        return Detections(image, meta['classes'], boxes, scores, labels, runs)


def _pasted(mask: np.ndarray, box: np.ndarray) -> Patch:
    """A mask head's small map, stretched over its box."""
    corner, end = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int) + 1
    cell = mask.shape[::-1] / np.maximum(box[2:] - box[:2], 1e-3)
    matrix = np.column_stack([np.diag(cell), (corner + 0.5 - box[:2]) * cell - 0.5])
    chances = cv2.warpAffine(mask, matrix, (end - corner).tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return Patch.of(chances >= 0.5, *corner.tolist())


class InstanceTask(DetectionTask):
    name = 'instances'
    models = dict(mask_rcnn='mask_rcnn_plgvit_t_1x')
    best = 'coco/segm_mAP'
    with_masks = True

    def notes(self, found: 'Survey', image_size: int) -> Iterator[str]:
        if not found.outlined:
            raise UserError(f'{found.root}: the labels have boxes but no outlines to learn from. Use --task detection.')
        yield from super().notes(found, image_size)
        if found.outlined < 0.95:
            yield f'{1 - found.outlined:.0%} of the objects have no outline but a box. --task detection uses all.'
