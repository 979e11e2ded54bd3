"""The settings of a detector that decide what it counts. They are the keys of its config's ``model.test_cfg``."""

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...evaluation.counting import CountingRule

MAX_OBJECTS = 1000  # how many objects `predict` can find in one image or tile, unless the config allows more

# MMDetection's defaults, which are made for COCO's photos. A lower limit is the user's own choice, and is kept.
_USUAL_MAX_OBJECTS = 100
_USUAL_PROPOSALS = 1000

_BOXES_PER_OBJECT = 10  # before NMS, in a one-stage detector
_PROPOSALS_PER_OBJECT = 3
_BOXES_PER_PROPOSAL = 4  # before NMS

TestCfg = MutableMapping[str, Any]


@dataclass(frozen=True)
class DetectorSettings:
    """How a detector predicts.

    Attributes:
        min_score: The lowest score that validation and tests use, and that an exported graph returns.
        max_objects: The number of objects in one image or tile from which some may be lost, if there is a limit.
        rule: Which boxes count as one object.
        mirror: Whether a mirrored object keeps its class.
        overview: Whether objects can be so large that the whole image must be looked at as well as its tiles.
    """

    min_score: float = 0.0
    max_objects: int | None = None
    rule: CountingRule = field(default_factory=CountingRule)
    mirror: bool = True
    overview: bool = True


def read_settings(test_cfg: Mapping[str, Any] | None, classes: Sequence[str]) -> DetectorSettings:
    """Read a model's ``test_cfg``. Beside MMDetection's keys, it has ``shared_boxes``, ``mirror`` and ``overview``."""
    test_cfg = test_cfg or {}
    last_stage = test_cfg.get('rcnn') or test_cfg

    max_objects = last_stage.get('max_per_img') or last_stage.get('max_per_image')
    proposals = (test_cfg.get('rpn') or {}).get('max_per_img')
    if max_objects and proposals:
        max_objects = min(max_objects, max(proposals // _PROPOSALS_PER_OBJECT, 1))

    shared_labels = set()
    for first, second in test_cfg.get('shared_boxes', ()):
        if first in classes and second in classes:
            shared_labels.add(frozenset((classes.index(first), classes.index(second))))
    rule = CountingRule(shared_labels=frozenset(shared_labels))
    nms = last_stage.get('nms') or {}
    if nms.get('type') == 'nms' and nms.get('iou_threshold'):  # soft NMS keeps overlapping boxes on purpose
        rule = replace(rule, iou=nms['iou_threshold'], has_nms=True)

    return DetectorSettings(
        min_score=last_stage.get('score_thr', 0.0),
        max_objects=max_objects if max_objects and max_objects > 0 else None,
        rule=rule,
        mirror=test_cfg.get('mirror', True),
        overview=test_cfg.get('overview', True),
    )


def raise_object_limit(test_cfg: TestCfg, max_objects: int) -> None:
    """Let a detector report this many objects. ``test_cfg`` is that of the whole model, or of its last head."""
    last_stage = test_cfg.get('rcnn') or test_cfg
    # A head with no score threshold, such as DINO's, has a fixed number of queries.
    if 'score_thr' not in last_stage or last_stage.get('max_per_img', 0) < _USUAL_MAX_OBJECTS:
        return
    last_stage['max_per_img'] = max(last_stage['max_per_img'], max_objects)
    if last_stage.get('nms_pre', 0) > 0:
        last_stage['nms_pre'] = max(last_stage['nms_pre'], _BOXES_PER_OBJECT * max_objects)


def raise_proposal_limit(rpn_cfg: TestCfg, proposals: int) -> None:
    """Let a region proposal network, whose ``test_cfg`` this is, give this many different proposals."""
    if rpn_cfg.get('max_per_img', 0) < _USUAL_PROPOSALS:
        return
    rpn_cfg['max_per_img'] = max(rpn_cfg['max_per_img'], proposals)
    if rpn_cfg.get('nms_pre', 0) > 0:
        rpn_cfg['nms_pre'] = max(rpn_cfg['nms_pre'], _BOXES_PER_PROPOSAL * proposals)


def raise_limits_for_predicting(test_cfg: TestCfg) -> None:
    """Change a model's ``test_cfg`` so that it can count images that are more crowded than its training images."""
    raise_object_limit(test_cfg, MAX_OBJECTS)
    if test_cfg.get('rpn'):
        raise_proposal_limit(test_cfg['rpn'], _USUAL_PROPOSALS)
