"""Says in plain words how well a trained model did in validation."""

from .results_file import ScoreRecord

# The keys that a detector's validation adds to its metrics.
COUNT_THRESHOLD = 'count/threshold'
COUNT_ERROR = 'count/error'
MEAN_COUNT = 'count/mean'
COUNT_KEYS = (COUNT_THRESHOLD, COUNT_ERROR, MEAN_COUNT)

# The main metrics, each with its plain name and the factor that makes it a percentage.
_MAIN_SCORES = {
    'coco/bbox_mAP': ('AP', 100),
    'coco/bbox_mAP_50': ('AP50', 100),
    'coco/segm_mAP': ('mask AP', 100),
    'mIoU': ('mean IoU', 1),
    'aAcc': ('pixel accuracy', 1),
    'accuracy/top1': ('accuracy', 1),
}
_MAX_OTHER_SCORES = 3


def _describe_scores(metrics: dict[str, float]) -> str:
    scores = []
    for key, (name, factor) in _MAIN_SCORES.items():
        if key in metrics:
            scores.append(f'{name} {factor * metrics[key]:.1f}%')
    if not scores:
        scores = [f'{key} {value:.3f}' for key, value in metrics.items() if key not in COUNT_KEYS][:_MAX_OTHER_SCORES]
    return ', '.join(scores)


def describe_validation(record: ScoreRecord) -> list[str]:
    """Return the sentences that give a validation's scores and, for a detector, its threshold and count error."""
    metrics = record.metrics
    lines = [f'Scores on the {record.images:,} validation images: {_describe_scores(metrics)}.']
    if COUNT_THRESHOLD in metrics:
        lines += [
            f'An object is counted if its score reaches the threshold of {metrics[COUNT_THRESHOLD]:.3f}.',
            f"Count error: an image's count is off by {metrics[COUNT_ERROR]:.1f} on average, "
            f'where the images hold {metrics[MEAN_COUNT]:.1f} objects on average.',
            'These images also chose the threshold, so expect a larger error on new ones.',
        ]
    elif 'coco/bbox_mAP' in metrics:
        lines.append('The model found none of the objects, so it has no threshold to count with. Train it for longer.')
    return lines
