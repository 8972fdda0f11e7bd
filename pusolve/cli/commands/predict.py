"""``pusolve predict``: score the rows of a file."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from pusolve.cli.console import Console
from pusolve.cli.inputs import flagged_encoder, opened
from pusolve.cli.listing import Scorer, check_listing, write_scores
from pusolve.errors import InputError
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.schema import load_model
from pusolve.tables.labels import label_text
from pusolve.tables.values import FILLING


def _check_flags(args: Namespace, model: Model) -> None:
    for flag in ("probability", "threshold", "positives", "label", "positive"):
        given = getattr(args, flag) is not None and getattr(args, flag) is not False
        if given and model.task == "ridge":
            raise InputError(f"--{flag} is for a PU model, and {args.model} is a ridge regression.")
    if args.rank and model.coef.ndim > 1:
        raise InputError(f"{args.model} has several targets, so its rows have no one order.")
    if (args.positives or args.label or args.positive) and not args.rank:
        raise InputError("Known positives are left out of a ranking only. Give --rank or --top.")
    if args.probability and model.chances is None:
        raise InputError(
            f"{args.model} has no probabilities, with its {model.settings.get('loss')} loss and "
            f"{model.settings.get('risk')} risk. Fit with --loss logistic, or use rank --save."
        )
    if args.probability and args.threshold is not None and not 0 <= args.threshold <= 1:
        raise InputError(
            f"With --probability, --threshold lies from 0 to 1, got {args.threshold:g}."
        )


def run(args: Namespace, console: Console) -> bool:
    paths = [args.positives, args.data] if args.positives else [args.data]
    check_listing(args, [args.model, *paths])
    model = load_model(args.model)
    args.rank |= bool(args.top)
    _check_flags(args, model)
    marks: dict[str, Any] = {"label": args.label} if args.label else {}
    if args.positive or (args.label and not model.settings.get("positive")):
        marks["positive"] = [label_text(args.positive or "1")]
        marks["cased"] = False
    encoder = flagged_encoder(args, model.encoder)
    model = replace(model, encoder=encoder, settings={**model.settings, **marks})
    answers = ["score", *["probability"] * args.probability] if model.task == "pu" else []
    # Imputing is part of a model. Dropping rows is asked for each time.
    missing = args.missing or (model.missing if model.missing in FILLING else "error")
    options = missing, args.keep, args.rank, args.top, args.threshold
    scorer = Scorer(model, [*answers, "prediction"], *options)
    with opened(args, console, paths) as (sources, workers):
        summary = write_scores(args, console, scorer, sources, workers)
    if model.doubt:
        console.note(model.doubt)
    text = f"Scored {summary['n_scored']:,} rows"
    if model.task == "pu":
        text += f"; {summary['n_predicted_positive']:,} are predicted positive"
    text += f". Wrote {summary['n_written']:,}{', highest first,' * args.rank} to {args.output}."
    console.result("" if args.output in (None, "-") else text, summary)
    return True
