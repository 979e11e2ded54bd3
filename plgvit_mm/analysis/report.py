"""Writes finished runs as the paper's tables, with a note wherever a run differs from the paper's recipe."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError, reraise_as_user_error
from ..evaluation.metric_names import METRICS
from ..evaluation.paper import PaperRow, paper_rows
from ..evaluation.results_file import RESULTS, ScoreRecord, read_results

# The numbers of training and validation images.
DATASET_SIZES = {
    'ImageNet-1k': (1_281_167, 50_000),
    'COCO': (118_287, 5_000),
    'BDD100K': (70_000, 10_000),
    'AGAR': (5_241, 1_747),
    'ADE20K': (20_210, 2_000),
}
_SIZE_TOLERANCE = 0.05  # filtering leaves out a few percent of the images
_PAPER_TABLES = range(1, 7)

Recipe = Mapping[str, Any]


@dataclass(frozen=True)
class RunSummary:
    """What the report shows of one work folder, on one set of images.

    Attributes:
        folder: The work folder.
        experiment: The name of the shipped config that the run is based on, if any.
        scores: The scores in percent, under the names that the metafile uses.
        notes: Sentences about the run's recipe and starting weights.
        data_key: What the scores on the same images share.
        data: A description of those images.
        is_in_paper: Whether the scores belong beside the paper's.
    """

    folder: Path
    experiment: str | None
    scores: dict[str, float]
    notes: list[str]
    data_key: str
    data: str
    is_in_paper: bool


def _is_other_size(images: int, expected: int) -> bool:
    return abs(images / expected - 1) > _SIZE_TOLERANCE


def _recipe_differences(record: ScoreRecord, row: PaperRow, recipe: Recipe) -> Iterator[str]:
    """Yield a phrase for each way in which a run differs from the paper's ``recipe``."""
    train_images, val_images = DATASET_SIZES[row.dataset]
    if _is_other_size(record.images, val_images):
        yield f'scored on other data ({record.images:,} images, not {val_images:,})'
    run = record.run
    if run is None:
        yield 'no record of its training'
        return
    if run.recipe['data'] != recipe['data'] or _is_other_size(run.images, train_images):
        yield f'trained on other data ({run.images:,} images, not about {train_images:,})'

    paper_trains_from_scratch = row.dataset == 'ImageNet-1k'
    if paper_trains_from_scratch and run.start_weights:
        yield 'not from scratch'
    if not paper_trains_from_scratch and not run.start_weights:
        yield 'no pretraining'

    length = run.recipe['length']
    if length != recipe['length']:
        comparison = 'shorter' if length < recipe['length'] else 'longer'
        yield f'a {comparison} schedule ({length:,}, not {recipe["length"]:,})'
    if record.step is not None and record.step < run.steps:
        yield f'unfinished (step {record.step:,} of {run.steps:,})'
    if run.recipe['batch'] != recipe['batch']:
        yield f'batch {run.recipe["batch"]}, not {recipe["batch"]}'
    for name in ('model', 'augmentation', 'optimiser', 'LR curve'):
        if run.recipe[name] != recipe[name]:
            yield f'another {name}'


def _scores_in_percent(record: ScoreRecord) -> dict[str, float]:
    suffix = '(ms+flip)' if record.tta else ''
    scores = {}
    for key, value in record.metrics.items():
        # An evaluator gives -1 or NaN for a score that no label counts towards.
        if key in METRICS and value >= 0:
            scores[METRICS[key].title + suffix] = value * METRICS[key].to_percent
    return scores


def summarise_run(work_dir: Path, shipped_recipe: Callable[[str], Recipe]) -> list[RunSummary]:
    """Summarise a work folder, once for each set of images that was scored there.

    Args:
        work_dir: A work folder of ``train`` or ``test``.
        shipped_recipe: Gives the recipe of a shipped config from its name.
    """
    records = read_results(work_dir)
    if not records:
        raise UserError(f'{work_dir}: no {RESULTS}: nothing has been scored here. Run plgvit test in it.')
    records = [record for record in records if record.experiment == records[-1].experiment]
    is_paper_experiment = records[-1].experiment in paper_rows()

    def key_of(record: ScoreRecord) -> str:
        # The paper's configs test on their validation split, so lines that name no data differ only by their size.
        return str(record.images) if is_paper_experiment and not record.data else record.data_key

    records_by_data = defaultdict(list)
    for record in records:
        records_by_data[key_of(record)].append(record)
    validations = [record for record in records if record.split != 'test']
    main_key = key_of((validations or records)[-1])

    summaries = []
    for key, same_data in records_by_data.items():
        is_in_paper = is_paper_experiment and key == main_key
        summaries.append(_summarise_scores(work_dir, same_data, is_in_paper, shipped_recipe))
    return summaries


def _summarise_scores(
    work_dir: Path, records: Sequence[ScoreRecord], is_in_paper: bool, shipped_recipe: Callable[[str], Recipe]
) -> RunSummary:
    """Summarise the records of one set of images by the latest, with and without test-time augmentation."""
    last = records[-1]
    experiment = last.experiment
    latest_by_tta = {record.tta: record for record in records}

    scores: dict[str, float] = {}
    differences: list[str] = []
    with reraise_as_user_error(work_dir / RESULTS, KeyError, TypeError):
        for tta in sorted(latest_by_tta):
            record = latest_by_tta[tta]
            scores.update(_scores_in_percent(record))
            if experiment is not None and is_in_paper:
                differences.extend(_recipe_differences(record, paper_rows()[experiment], shipped_recipe(experiment)))

    notes = []
    if differences:
        unique_differences = dict.fromkeys(differences)
        notes.append(f'**Off recipe:** {"; ".join(unique_differences)}.')
    if not is_in_paper and last.step is not None:
        notes.append(f'Step {last.step:,}.')
    if last.run is not None and last.run.start_weights:
        notes.append(f'Started from {Path(last.run.start_weights).name}.')
    return RunSummary(work_dir, experiment, scores, notes, last.data_key, last.describe_data(), is_in_paper)


def _markdown_row(cells: Sequence[str]) -> str:
    """Join cells into a row. A bar or a line break inside a cell would break the table."""
    escaped = [cell.replace('|', '\\|') for cell in cells]
    single_lines = [' '.join(cell.split()) for cell in escaped]
    return '| ' + ' | '.join(single_lines) + ' |'


def _score_cells(scores: Mapping[str, float], columns: Sequence[str], style: str = '.1f') -> list[str]:
    return [format(scores[name], style) if name in scores else '' for name in columns]


def _paper_scores(run: RunSummary) -> dict[str, float]:
    return paper_rows()[run.experiment].metrics if run.experiment and run.is_in_paper else {}


def _markdown_table(title: str, runs: Sequence[RunSummary]) -> list[str]:
    columns: list[str] = []
    for run in runs:
        for name in _paper_scores(run) or run.scores:
            if name not in columns:
                columns.append(name)

    header = _markdown_row(['Run', '', *columns, 'Notes'])
    alignment = '|---|---|' + '--:|' * len(columns) + '---|'
    lines = [f'## {" ".join(title.split())}', '', header, alignment]
    for run in runs:
        run_title = f'{run.experiment or "own config"} ({run.folder})'
        lines.append(_markdown_row([run_title, 'this run', *_score_cells(run.scores, columns), ' '.join(run.notes)]))
        paper = _paper_scores(run)
        if paper:
            differences = {name: round(run.scores[name], 1) - paper[name] for name in paper if name in run.scores}
            lines.append(_markdown_row(['', 'paper', *_score_cells(paper, columns), '']))
            lines.append(_markdown_row(['', 'difference', *_score_cells(differences, columns, '+.1f'), '']))
    return [*lines, '']


def markdown_tables(runs: Sequence[RunSummary]) -> str:
    """Return the runs as Markdown tables, grouped as in the paper, or else by the images that were scored."""
    lines = ['Rows named "paper" are as reported by the paper. All figures are in percent.', '']
    for number in _PAPER_TABLES:
        table_runs = []
        for name, row in paper_rows().items():
            if number in row.tables:
                table_runs += [run for run in runs if run.is_in_paper and run.experiment == name]
        if table_runs:
            lines += _markdown_table(f'Table {number}', table_runs)

    runs_by_data = defaultdict(list)
    for run in runs:
        if not run.is_in_paper:
            runs_by_data[run.data_key].append(run)
    if len(runs_by_data) > 1:
        lines += ['Each table below is for other images or labels. Compare scores only within one table.', '']
    for same_data in runs_by_data.values():
        lines += _markdown_table(f'Not in the paper: {same_data[0].data}', same_data)
    return '\n'.join(lines)
