"""``pusolve rank``: from a file to its unlabeled rows, the likeliest positives first."""

import warnings
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import pusolve
from pusolve.cli import drawing
from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset, load_dataset
from pusolve.cli.destination import check_output
from pusolve.cli.importances import importances
from pusolve.cli.inputs import input_paths, opened, read_options, request
from pusolve.cli.listing import Scorer, check_listing, write_scores
from pusolve.cli.posing import label_settings
from pusolve.cli.report import rank_report, rank_text
from pusolve.errors import InputError, PusolveWarning
from pusolve.learn.inputs import in_memory, pu_weights
from pusolve.learn.ranking.ensemble import Ensemble
from pusolve.learn.saved.estimators import model_of
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.schema import write_model
from pusolve.learn.saved.transform import Transform
from pusolve.tables.columns import Date, Number, Text
from pusolve.tables.encoding import Encoder

_CURVES = 6
_DRAWN_ROWS = 5000


def _inspect(args: Namespace, ranker: Any, model: Model, sample: Dataset) -> dict[str, Any]:
    """The columns' importances, alone and in groups. With --plot, draw the first responses."""
    # The sample holds features, in which a date is a number already, and no number is a code.
    dated = {
        x.name: "hours" if x.clock else "days" for x in model.encoder.columns if isinstance(x, Date)
    }
    columns = [
        Number(x.name, x.fill * (x.name not in dated), x.indicator) if isinstance(x, Number) else x
        for x in model.encoder.columns
    ]
    encoder = replace(model.encoder, columns=tuple(columns))
    model = replace(model, encoder=encoder)
    if not encoder.columns:  # The sample holds the occupied columns alone.
        model = replace(model, encoder=Encoder(sparse_width=encoder.width))

    def name(column: Any) -> str:
        return column if encoder.columns else encoder.name_of(column)

    # The notes on these rows' cells were given when they were read.
    with warnings.catch_warnings(action="ignore", category=PusolveWarning):
        found, groups = importances(
            ranker, model.encoder, sample.X, sample.y, sample.weight, args.seed
        )
        if args.plot is not None:
            rows = sample.X[:: sample.n_rows // _DRAWN_ROWS + 1]
            rows = encoder.decode(rows) if encoder.columns else rows
            draw = partial(pusolve.plots.plot_response, model, rows)
            worded = {x.name for x in columns if isinstance(x, Text)}  # Words lie on no axis.
            labels = {x: f"{x} ({unit} from the mean)" for x, unit in dated.items()}
            drawn = [x for x in found if x not in worded][:_CURVES]
            panels = [partial(draw, x, name=labels.get(x, name(x))) for x in drawn]
            drawing.save(args.plot, panels, across=3, size=(4.4, 3.4), sharey=True)
    fields = "auc_lost", "standard_error"
    return {
        "importances": {name(key): dict(zip(fields, x, strict=True)) for key, x in found.items()},
        "columns_that_matter": [
            {"columns": list(map(name, group)), **dict(zip(fields, x, strict=True))}
            for group, x in groups.items()
            if not ranker.at_chance_
        ],
    }


def run(args: Namespace, console: Console) -> bool:
    paths = input_paths(args)
    check_listing(args, paths)
    check_output(args.save, [*paths, args.output])
    drawing.check_plot(args.plot, [*paths, args.output, args.save])
    others = {"--keep": args.keep, "--match": args.match}
    wanted = replace(request(args), seed=args.seed, narrow=True, others=others)
    with opened(args, console, paths) as (sources, workers):
        with console.working("reading"):
            data, sample = load_dataset(sources, wanted, read_options(args, console), workers)
        if args.plot is not None and {type(x) for x in data.encoder.columns} == {Text}:
            raise InputError("Free text has no response curve, so --plot has nothing to draw.")
        if min(sample.n_positive, sample.n_rows - sample.n_positive) < 2:
            raise InputError("Ranking takes at least 2 known positives and 2 other rows.")
        ranker = Ensemble(args.prior or "auto", random_state=args.seed, progress=console.detail)
        with console.working("fitting"):
            weight = pu_weights(sample.weight, sample.y)
            ranker._learn(in_memory(sample.X, "X"), sample.y, weight, None, {}, None)
        model = model_of(ranker, data.encoder, Transform(), wanted.missing)
        own = {**label_settings(args, data), "weight": data.outcome.weight, "seed": args.seed}
        model = replace(model, settings={**model.settings, **own})
        if args.save is not None:
            write_model(model, args.save)
        with console.working("weighing the columns"):
            columns = _inspect(args, ranker, model, sample)
        scorer = Scorer(model, ["score", "probability"], wanted.missing, args.keep, True, args.top)
        scorer = replace(scorer, outcome=data.outcome)
        summary = write_scores(args, console, scorer, sources, workers)
    report = rank_report(data, sample, ranker, args.top, summary.get("n_in_positives", 0))
    report |= {**columns, "model": args.save, "plot": args.plot, **summary}
    console.say(rank_text(report))
    console.result("", report)
    return True
