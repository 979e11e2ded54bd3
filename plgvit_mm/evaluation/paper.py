"""Reads the figures that the paper reports from ``configs/metafile.yml``."""

from dataclasses import dataclass
from functools import cache

from mmengine import load

from ..shipped import CONFIG_DIR


@dataclass(frozen=True)
class PaperRow:
    """One model, as the paper reports it.

    Attributes:
        tables: The numbers of the tables that list it.
        dataset: The dataset that it was trained and scored on.
        metrics: Its scores in percent, by name.
        parameters: Its number of parameters, if the paper gives it.
        macs: Its multiply-accumulates for one image, if the paper gives them.
    """

    tables: list[int]
    dataset: str
    metrics: dict[str, float]
    parameters: int | None
    macs: int | None


@cache
def paper_rows() -> dict[str, PaperRow]:
    """Return the paper's models by the name of their config, in the paper's order."""
    rows = {}
    for model in load(CONFIG_DIR / 'metafile.yml')['Models']:
        metadata = model['Metadata']
        [result] = model['Results']
        rows[model['Name']] = PaperRow(
            tables=metadata['Paper Tables'],
            dataset=result['Dataset'],
            metrics=result['Metrics'],
            parameters=metadata.get('Parameters'),
            macs=metadata.get('FLOPs'),
        )
    return rows
