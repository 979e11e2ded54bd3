"""The names and scales of the scores that the evaluators log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """One kind of score. A higher value is always better.

    Attributes:
        title: Its name in tables and in ``configs/metafile.yml``.
        to_percent: The factor that turns a logged value into percent.
    """

    title: str
    to_percent: int


_COCO_KEYS = {'AP': 'mAP', 'AP50': 'mAP_50', 'AP75': 'mAP_75', 'APs': 'mAP_s', 'APm': 'mAP_m', 'APl': 'mAP_l'}

# By the evaluator's key. Each evaluator's main score comes before its others.
METRICS = {
    'accuracy/top1': Metric('Top 1 Accuracy', 1),
    'accuracy/top5': Metric('Top 5 Accuracy', 1),
    'mIoU': Metric('mIoU', 1),
    **{f'coco/bbox_{key}': Metric(f'box {name}', 100) for name, key in _COCO_KEYS.items()},
    **{f'coco/segm_{key}': Metric(f'mask {name}', 100) for name, key in _COCO_KEYS.items()},
    **{f'bdd100k/{name}': Metric(f'box {name}', 1) for name in _COCO_KEYS},
    **{f'agar/{name}@100': Metric(f'box {name}', 1) for name in _COCO_KEYS},
}


def main_metric(scores: dict[str, float]) -> str | None:
    """Return the key of the main score among an evaluator's scores, or ``None`` if none of them is known."""
    for key in METRICS:
        if key in scores:
            return key
    return None
