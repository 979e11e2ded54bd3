"""Deciding whether the long lines of YOLO label files are polygons, or boxes followed by other numbers."""

import numpy as np

from ...files import read_text
from ..discovery.dataset_files import DatasetFiles, Layout
from .common import sample_evenly

BOX_FIELDS = 5  # the class, the centre's x and y, the width and the height


def should_read_boxes_only(data_files: DatasetFiles, layout: Layout) -> bool:
    """Return whether to read only the class and the box of each line, and skip any further numbers.

    Raises:
        UserError: If the lines could be polygons or boxes, so that the user must give ``--columns``.
    """
    if data_files.options.columns:
        return data_files.options.columns == 'boxes'
    for manifest in data_files.manifests:
        if 'kpt_shape' in manifest.content:
            name = data_files.relative(manifest.path)
            layout.notes.append(f'{name} describes keypoints. They are left out, and the boxes are read.')
            return True

    folders = {data_files.root / part.arguments['data_prefix']['labels'] for part in layout.parts}
    label_files = [
        path for path in data_files.label_files({'.txt'}) if data_files.has_image(path) and folders & set(path.parents)
    ]
    rows = []
    for path in sample_evenly(label_files):
        rows += [line.split() for line in read_text(path).splitlines() if line.strip()]
    extra_columns = _guess_extra_columns(rows)
    if extra_columns:
        problem = (
            f'every line, as in {data_files.relative(label_files[0])}, has {len(rows[0]) - 1} numbers after its class, '
            f'which may be a box and {extra_columns}'
        )
        raise data_files.ambiguity_error(problem, 'Say which with --columns boxes or --columns polygons')
    return False


def _guess_extra_columns(rows: list[list[str]]) -> str | None:
    """Say what the numbers after a box may be. Return ``None`` if the rows are plain boxes or polygons."""
    lengths = {len(row) for row in rows}
    if len(lengths) != 1 or len(rows[0]) <= BOX_FIELDS:
        return None
    try:
        table = np.array(rows, float)
    except ValueError:
        return None  # The dataset reports this fault, with its file and line.
    boxes = table[:, 1:BOX_FIELDS]
    extra = table[:, BOX_FIELDS:]
    extra_count = extra.shape[1]

    ends_in_whole_number = (extra[:, -1] % 1 == 0).all()
    if extra_count == 1 or (extra_count == 2 and ends_in_whole_number):
        return 'a score or a track number'
    if extra_count % 3 == 0 and np.isin(extra[:, 2::3], (0, 1, 2)).all():  # x, y and visibility
        return 'keypoints'
    if extra_count % 2 == 0 and _look_like_keypoints(boxes, extra.reshape(len(rows), -1, 2)):
        return 'keypoints'
    return None


def _look_like_keypoints(boxes: np.ndarray, points: np.ndarray) -> bool:
    """Return whether ``(N, K, 2)`` points are keypoints of ``(N, 4)`` boxes, and not the rest of N polygons."""
    centres = boxes[:, :2]
    sizes = boxes[:, 2:]
    is_inside = (np.abs(points - centres[:, None]) <= 0.55 * sizes[:, None]).all(axis=2)
    is_unlabelled = (points == 0).all(axis=2)
    box_holds_its_points = (is_inside | is_unlabelled).all(axis=1)

    # A polygon can pass that test too, if its first two points make a box that is larger than the polygon.
    # But then the "centre" and the "size" are neighbouring points, about as close together as the other points.
    spread = np.ptp(points, axis=1).max(axis=1, keepdims=True)
    starts_like_polygon = (np.abs(centres - sizes) <= 2 * spread + 0.02).all(axis=1)
    return bool(box_holds_its_points.mean() > 0.9 and starts_like_polygon.mean() < 0.9)
