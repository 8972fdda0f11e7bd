"""``pusolve predict``: score the rows of a file."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from pusolve.cli.console import Console
from pusolve.cli.inputs import flagged_encoder, opened
from pusolve.cli.listing import Scorer, check_listing, write_scores
from pusolve.cli.parts import Outcome
from pusolve.errors import InputError
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.schema import load_model
from pusolve.tables.columns import Number
from pusolve.tables.labels import label_text
from pusolve.tables.values import FILLING

_OF_CLASSES = ("probability", "threshold")


def _check_flags(args: Namespace, model: Model) -> None:
    for flag in ("probability", "threshold", "positives", "label", "positive"):
        given = getattr(args, flag) is not None and getattr(args, flag) is not False
        if given and model.task != "pu" and not (model.has_classes and flag in _OF_CLASSES):
            kind = "ridge regression" if model.task == "ridge" else model.task
            takers = "a classifier" if flag in _OF_CLASSES else "a PU model"
            raise InputError(f"--{flag} is for {takers}, and {args.model} is a {kind}.")
    if args.threshold is not None and model.coef.ndim > 1:
        raise InputError(f"--threshold is for two classes, and {args.model} has more.")
    if model.settings.get("offset") is True and args.offset is None:
        raise InputError(f"{args.model} was fitted with an offset. Name its column with --offset.")
    if args.rank and model.coef.ndim > 1:
        raise InputError(
            f"{args.model} has several targets or classes, so its rows have no one order."
        )
    if (args.positives or args.label or args.positive) and not args.rank:
        raise InputError("Known positives are left out of a ranking only. Give --rank or --top.")
    if args.probability and model.chances is None:
        raise InputError(
            f"{args.model} has no probabilities, with its {model.settings.get('loss')} loss"
            + f" and {model.settings.get('risk')} risk" * (model.task == "pu")
            + ". Fit with --loss logistic"
            + ", or use rank --save" * (model.task == "pu")
            + "."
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
    answers = ["score", *["probability"] * args.probability] if model.has_classes else []
    # Imputing is part of a model. Dropping rows is asked for each time.
    missing = args.missing or (model.missing if model.missing in FILLING else "error")
    options = missing, args.keep, args.rank, args.top, args.threshold
    scorer = Scorer(model, [*answers, "prediction"], *options)
    if offset := args.offset or model.settings.get("offset"):
        scorer = replace(scorer, outcome=Outcome(offset=offset, numbers=(Number(offset, 0.0),)))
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
