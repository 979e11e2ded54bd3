"""The paper's figures, from the metafile."""

from dataclasses import dataclass
from functools import cache

from mmengine import load

from ..shipped import CONFIG_DIR


@dataclass(frozen=True)
class Row:
    tables: list[int]
    dataset: str
    metrics: dict[str, float]
    parameters: int | None
    macs: int | None


@cache
def paper_rows() -> dict[str, Row]:
    """By config name, in the paper's order."""
    rows = {}
    for model in load(CONFIG_DIR / 'metafile.yml')['Models']:
        meta, [result] = model['Metadata'], model['Results']
        cost = meta.get('Parameters'), meta.get('FLOPs')
        rows[model['Name']] = Row(meta['Paper Tables'], result['Dataset'], result['Metrics'], *cost)
    return rows
