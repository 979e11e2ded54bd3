"""The config lines that the docs tell users to copy."""

import re
from pathlib import Path

import pytest
import torch
from mmengine.config import Config

from plgvit_mm import PLGViT
from plgvit_mm.engine.building import build_model

from ..helpers import ROOT, plgvit, scalars_of
from .small import small_detector


def documented(page, words):
    """Return the one Python example of a page that holds those words."""
    examples = re.findall(r'```python\n(.*?)```', (ROOT / 'docs' / page).read_text(), re.DOTALL)
    [example] = [text for text in examples if words in text]
    return example


@pytest.mark.parametrize('library', ['mmdet', 'mmseg', 'mmpretrain'])
def test_the_backbone_swap_starts_from_nanos_weights(library):
    Path('swap.py').write_text(documented('install.md', f"_base_ = '{library}::"))
    model = build_model(Config.fromfile('swap.py'))
    model.init_weights()

    nano = PLGViT('nano', init_cfg=dict(type='Pretrained', checkpoint='plgvit_mm::nano'))
    nano.init_weights()
    torch.testing.assert_close(model.backbone.stages.state_dict(), nano.stages.state_dict(), rtol=0, atol=0)

    # The neck and the heads must take the backbone's channels.
    features = model.extract_feat(torch.randn(2, 3, 64, 64))
    heads = [getattr(model, name, None) for name in ('rpn_head', 'decode_head', 'auxiliary_head', 'head')]
    outputs = [head(features) for head in heads if head is not None]
    first_output = outputs[0][0][0] if library == 'mmdet' else outputs[0]
    assert first_output.isfinite().all()


def test_tensorboard_gets_the_losses_and_the_scores(shapes):
    events = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    config = small_detector('retinanet_plgvit_t_1x', shapes)
    Path('logged.py').write_text(f"_base_ = './{config}'\n" + documented('training.md', 'TensorboardVisBackend'))
    assert plgvit('train', 'logged.py', '--work-dir', 'run', '--cfg-options', 'default_hooks.logger.interval=1') == 0

    [folder] = Path('run').glob('*/vis_data')
    logged = events.EventAccumulator(str(folder)).Reload()
    for name in ('loss', 'lr', 'coco/bbox_mAP'):
        expected = [line[name] for line in scalars_of('run') if name in line]
        assert expected
        assert [event.value for event in logged.Scalars(name)] == pytest.approx(expected)
