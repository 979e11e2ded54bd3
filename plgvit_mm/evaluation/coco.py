"""COCO's evaluation by pycocotools, for labels and predictions in memory and with any limit on detections."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.object_masks import RLE, area

if TYPE_CHECKING:
    from pycocotools.coco import COCO

Annotation = dict[str, Any]  # an entry of a COCO file

# The axes of pycocotools' tables.
_IOU_THRESHOLDS = 10  # 0.5, 0.55, ..., 0.95
IOU_50 = 0
IOU_75 = 5
_RECALL_LEVELS = 101  # 0, 0.01, ..., 1
_SIZE_RANGES = 4
_ALL_SIZES = 0
_SIZE_INDEX = {'s': 1, 'm': 2, 'l': 3}
_LOWER_LIMITS = (1, 10)  # Recall is also measured with at most this many detections.
_NO_LABELS = -1.0  # the value of an entry that no object counts towards


@dataclass(frozen=True)
class ImageDetections:
    """The ground truth and the detections of one image. The detections are sorted by score, the highest first.

    Attributes:
        path: The image file.
        size: The image's height and width.
        truth: The labelled instances, as the dataset gives them.
        boxes: The ``(N, 4)`` detected boxes, as x1, y1, x2 and y2.
        scores: The score of each detection.
        labels: The class index of each detection.
        masks: The run-length encoded mask of each detection, if masks are needed.
        number: The image's id in its label file.
    """

    path: str
    size: tuple[int, int]
    truth: Sequence[Mapping[str, Any]]
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[RLE] | None = None
    number: int | str | None = None

    def top(self, count: int) -> 'ImageDetections':
        """Return a copy that has only the ``count`` detections with the highest scores."""
        return replace(
            self,
            boxes=self.boxes[:count],
            scores=self.scores[:count],
            labels=self.labels[:count],
            masks=None if self.masks is None else self.masks[:count],
        )


@dataclass(frozen=True)
class CocoTables:
    """The tables that pycocotools computes. An entry is -1 if no labelled object counts towards it.

    Attributes:
        precision: Precision by IoU threshold, recall level, class and object size.
        recall: Recall by IoU threshold, class, object size and limit on detections.
        max_dets: The highest limit on the detections of one class in one image.
    """

    precision: np.ndarray
    recall: np.ndarray
    max_dets: int

    def summary(self) -> dict[str, float]:
        """Return COCO's twelve metrics, from 0 to 1. A metric is NaN if no labelled object counts towards it.

        pycocotools has a summary too, but it works only with a limit of 100 detections.
        """
        metrics = {
            'AP': _mean(self.precision[:, :, :, _ALL_SIZES]),
            'AP50': _mean(self.precision[IOU_50, :, :, _ALL_SIZES]),
            'AP75': _mean(self.precision[IOU_75, :, :, _ALL_SIZES]),
        }
        for size, size_index in _SIZE_INDEX.items():
            metrics[f'AP{size}'] = _mean(self.precision[:, :, :, size_index])
        for limit_index, limit in enumerate((*_LOWER_LIMITS, self.max_dets)):
            metrics[f'AR{limit}'] = _mean(self.recall[:, :, _ALL_SIZES, limit_index])
        for size, size_index in _SIZE_INDEX.items():
            metrics[f'AR{size}'] = _mean(self.recall[:, :, size_index, -1])
        return metrics

    def ap_by_class(self, iou_index: int | slice = slice(None)) -> np.ndarray:
        """Return each class's AP, at one IoU threshold such as ``IOU_50``, or by default averaged over all."""
        class_count = self.precision.shape[2]
        return np.array([_mean(self.precision[iou_index, :, label, _ALL_SIZES]) for label in range(class_count)])

    def precision_curve(self, label: int) -> np.ndarray:
        """Return a class's precision at an IoU of 0.5, for evenly spaced recall levels from 0 to 1."""
        return self.precision[IOU_50, :, label, _ALL_SIZES]


def _mean(entries: np.ndarray) -> float:
    """Return the mean of the table entries that are defined, or NaN if none is."""
    defined = entries[entries > _NO_LABELS]
    return float(defined.mean()) if defined.size else float('nan')


def _to_xywh(box: Sequence[float] | np.ndarray) -> list[float]:
    """Convert a box from its corners to COCO's x, y, width and height."""
    x1, y1, x2, y2 = map(float, box)
    return [x1, y1, x2 - x1, y2 - y1]


def _box_annotation(image_id: int, box: Sequence[float] | np.ndarray, label: int) -> Annotation:
    """Return the fields that ground truth and detections share."""
    x, y, width, height = _to_xywh(box)
    return dict(image_id=image_id, category_id=int(label), bbox=[x, y, width, height], area=width * height, iscrowd=0)


def _truth_annotation(image_id: int, instance: Mapping[str, Any]) -> Annotation:
    """Convert a labelled instance."""
    annotation = _box_annotation(image_id, instance['bbox'], instance['bbox_label'])
    annotation['iscrowd'] = instance['ignore_flag']
    if instance.get('area') is not None:
        annotation['area'] = instance['area']
    if instance.get('mask') is not None:
        annotation['segmentation'] = instance['mask']
    return annotation


def _detection_annotation(image_id: int, image: ImageDetections, index: int, with_mask: bool) -> Annotation:
    """Convert one detection of an image."""
    annotation = _box_annotation(image_id, image.boxes[index], image.labels[index])
    annotation['score'] = float(image.scores[index])
    if with_mask and image.masks:
        annotation['segmentation'] = image.masks[index]
        annotation['area'] = area(image.masks[index])
    return annotation


def _build_coco(
    images: Sequence[ImageDetections], image_ids: set[int], label: int, annotations: list[Annotation]
) -> 'COCO':
    """Build pycocotools' index of one class's annotations. An image's id is its index in ``images``."""
    from pycocotools.coco import COCO

    image_entries = []
    for image_id in image_ids:
        height, width = images[image_id].size
        image_entries.append(dict(id=image_id, height=height, width=width))
    # Annotation ids start at 1, because pycocotools uses the id 0 for "no match".
    numbered = [dict(annotation, id=annotation_id) for annotation_id, annotation in enumerate(annotations, 1)]
    coco = COCO()
    coco.dataset = dict(images=image_entries, categories=[dict(id=label)], annotations=numbered)
    coco.createIndex()
    return coco


def evaluate_coco(
    images: Sequence[ImageDetections], class_count: int, max_dets: int = 100, iou_type: str = 'bbox'
) -> CocoTables:
    """Compare detections with the ground truth, as COCO's evaluation does.

    Each class is evaluated by itself, on the images where it occurs. Given all classes at once, pycocotools would
    keep a record for every pair of an image and a class.

    Args:
        images: The ground truth and the detections of each image.
        class_count: The number of classes.
        max_dets: How many detections of one class count in one image.
        iou_type: ``'bbox'`` to compare boxes, or ``'segm'`` to compare masks.

    Returns:
        The tables of precision and recall.
    """
    from pycocotools.cocoeval import COCOeval

    instances_by_class = defaultdict(list)
    detections_by_class = defaultdict(list)
    for image_id, image in enumerate(images):
        for instance in image.truth:
            instances_by_class[instance['bbox_label']].append((image_id, instance))
        for index, label in enumerate(image.labels.tolist()):
            detections_by_class[label].append((image_id, index))

    limits = [*_LOWER_LIMITS, max_dets]
    precision = np.full((_IOU_THRESHOLDS, _RECALL_LEVELS, class_count, _SIZE_RANGES), _NO_LABELS)
    recall = np.full((_IOU_THRESHOLDS, class_count, _SIZE_RANGES, len(limits)), _NO_LABELS)
    for label, instances in instances_by_class.items():
        truth = [_truth_annotation(image_id, instance) for image_id, instance in instances]
        detections = [
            _detection_annotation(image_id, images[image_id], index, with_mask=iou_type == 'segm')
            for image_id, index in detections_by_class[label]
        ]
        image_ids = {annotation['image_id'] for annotation in truth + detections}
        with redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
            coco_truth = _build_coco(images, image_ids, label, truth)
            coco_detections = _build_coco(images, image_ids, label, detections)
            evaluator = COCOeval(coco_truth, coco_detections, iou_type)
            evaluator.params.maxDets = limits
            evaluator.evaluate()
            evaluator.accumulate()
        # The evaluator's tables have a single class. Precision is kept only for the highest limit.
        precision[:, :, label] = evaluator.eval['precision'][:, :, 0, :, -1]
        recall[:, label] = evaluator.eval['recall'][:, 0]
    return CocoTables(precision, recall, max_dets)


def coco_results(images: Sequence[ImageDetections], category_ids: Sequence[int | str]) -> list[Annotation]:
    """Return the detections as the entries of a COCO results file.

    Args:
        images: The detections of each image.
        category_ids: The id that each class has in the label file.
    """
    results = []
    for image in images:
        for index, label in enumerate(image.labels):
            result: Annotation = dict(
                image_id=image.number, category_id=category_ids[label], bbox=_to_xywh(image.boxes[index])
            )
            if image.masks:
                result['segmentation'] = image.masks[index]
            result['score'] = float(image.scores[index])
            results.append(result)
    return results
