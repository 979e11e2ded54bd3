"""Predicting and testing with a detector."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import UserError
from ...pictures import Canvas
from ..task import Metadata, Task
from .decoding import decode_instances, decode_outputs, decode_panoptic
from .init_defaults import DetectionDefaults, InstanceDefaults
from .result import Detections

if TYPE_CHECKING:
    from mmdet.structures import DetDataSample
    from mmengine.config import Config, ConfigDict
    from mmengine.model import BaseModel
    from mmengine.structures import InstanceData

    from ...evaluation.coco import ImageDetections
    from ...evaluation.report import Report


def _paint_instances(canvas: Canvas, instances: 'InstanceData | None', ignored: bool) -> None:
    """Draw the labelled objects of a training sample."""
    if not instances:
        return
    boxes = getattr(instances.bboxes, 'tensor', instances.bboxes)  # MMDetection can wrap the tensor in a box class
    masks = None
    if 'masks' in instances:  # a generator, so that only one mask is a bitmap at a time
        masks = (instances.masks[index].to_ndarray()[0] for index in range(len(instances)))
    canvas.instances(boxes.numpy(), instances.labels.tolist(), masks=masks, ignored=ignored)


class DetectionTask(DetectionDefaults, Task[Detections, 'ImageDetections']):
    """Object detection with MMDetection's heads."""

    name = 'detection'
    scope = 'mmdet'
    result_type = Detections
    thresholded = True
    unit = 'Objects'
    best = 'coco/bbox_mAP'
    visualiser = 'DetLocalVisualizer'
    picture_hook = 'DetVisualizationHook'
    paper_shape = (800, 1280)

    def predict_samples(self, model: 'BaseModel', batch: dict[str, Any]) -> list['DetDataSample']:
        """Run the model, with a patch that makes a mask head return run-length encodings in place of bitmaps."""
        from ...patches.applying import apply_patches
        from ...patches.table import Lifetime

        with apply_patches(Lifetime.MASK_PREDICTION):
            return super().predict_samples(model, batch)

    def result_from_sample(
        self, sample: 'DetDataSample', image: np.ndarray, meta: Metadata, threshold: float
    ) -> Detections:
        if 'pred_panoptic_seg' in sample:
            objects = decode_panoptic(sample.pred_panoptic_seg, len(meta['classes']))
        else:
            objects = decode_instances(sample.pred_instances, threshold)
        return Detections(image, meta['classes'], *objects)

    def result_from_outputs(
        self,
        outputs: Mapping[str, np.ndarray],
        image: np.ndarray,
        input_size: tuple[int, int],
        meta: Metadata,
        threshold: float,
    ) -> Detections:
        height, width = image.shape[:2]
        objects = decode_outputs(outputs, input_size, (height, width), threshold)
        return Detections(image, meta['classes'], *objects)

    def set_prediction(self, sample: 'DetDataSample', result: Detections) -> None:
        import torch
        from mmengine.structures import InstanceData

        instances = InstanceData(
            bboxes=torch.from_numpy(result.boxes),
            scores=torch.from_numpy(result.scores),
            labels=torch.from_numpy(result.labels),
        )
        if result.runs is not None:
            instances.masks = result.runs
        sample.pred_instances = instances

    def paint_labels(self, image: np.ndarray, sample: 'DetDataSample', classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (480, 480))
        instances = sample.get('gt_instances')
        _paint_instances(canvas, sample.get('ignored_instances'), ignored=True)
        _paint_instances(canvas, instances, ignored=False)
        if instances:
            canvas.legend(instances.labels.tolist())
        return canvas

    def set_pictures(self, cfg: 'Config', hook: 'ConfigDict', folder: str | None) -> None:
        hook.update(draw=True, test_out_dir=folder)

    def set_output(self, cfg: 'Config', evaluators: list['ConfigDict'], out: str) -> None:
        if out.endswith('.json') and evaluators[0].type == 'BDD100KMetric':
            evaluators[0].submission = out
        elif out.endswith('.json'):
            cfg.coco_results = out
        elif out.endswith(('.pkl', '.pickle')):
            cfg.test_evaluator = [*evaluators, dict(type='DumpDetResults', out_file_path=out)]
        else:
            raise UserError(f"--out {out}: the name must end in .pkl, or in .json for COCO's or BDD100K's results.")

    def observe(
        self, sample: 'DetDataSample', item: Mapping[str, Any], classes: Sequence[str], with_masks: bool
    ) -> 'ImageDetections | None':
        from ...evaluation.coco import ImageDetections

        if 'pred_instances' not in sample or 'instances' not in item:
            return None
        truth = [dict(instance) for instance in item['instances']]
        if not with_masks:
            for instance in truth:
                instance.pop('mask', None)
        objects = decode_instances(sample.pred_instances, 0.0, with_masks)
        image_id = item.get('source_id', item.get('img_id'))
        return ImageDetections(item['img_path'], tuple(sample.ori_shape), truth, *objects, image_id)

    def report(self, observations: list['ImageDetections'], meta: Metadata) -> 'Report':
        from ...evaluation.box_report import box_report

        return box_report(observations, meta)


class InstanceTask(InstanceDefaults, DetectionTask):
    """Instance segmentation: detection with a mask for each object. Its checkpoints are ranked by mask AP."""

    name = 'instances'
    best = 'coco/segm_mAP'
