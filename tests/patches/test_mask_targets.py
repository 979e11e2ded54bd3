import numpy as np
import pytest


@pytest.mark.parametrize('binarize', [True, False])
@pytest.mark.parametrize('masks, rois', [(5, 40), (30, 3), (2, 0), (0, 0)])
def test_equal_to_upstream(masks, rois, binarize):
    from mmdet.structures.mask import BitmapMasks

    from plgvit_mm.patches import mask_targets

    rng = np.random.default_rng(0)
    truth = BitmapMasks(rng.integers(2, size=(masks, 45, 61), dtype=np.uint8), 45, 61)
    boxes = np.sort(rng.uniform(0, 61, (rois, 2, 2)), 1).reshape(-1, 4).astype(np.float32)
    arguments = boxes, (28, 28), rng.integers(max(masks, 1), size=rois)
    wanted = mask_targets._upstream_crop_and_resize(truth, *arguments, binarize=binarize).masks
    np.testing.assert_array_equal(
        mask_targets.crop_and_resize(truth, *arguments, binarize=binarize).masks, wanted, strict=True
    )
