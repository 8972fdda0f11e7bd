"""Open release 0.1.0's pickles of a loaded model, which name classes in this package."""

import sys
from types import ModuleType
from typing import Any

from pusolve.learn.saved import model
from pusolve.learn.saved.transform import Transform
from pusolve.tables.columns import Category, Number
from pusolve.tables.encoding import Encoder


class _Fields:
    """Receives the fields of an encoder, a column or a transform."""


def Model(*fields: Any) -> model.Model:
    task, coef, intercept, settings, proof, encoder, transform, missing = fields
    columns = tuple(
        Number(x.name, x.fill) if x.levels is None else Category(x.name, x.levels, x.fill)
        for x in encoder.columns
    )
    encoder = Encoder(columns, encoder.sparse_width, encoder.first_index)
    return model.Model(
        task, coef, intercept, settings, proof, encoder, Transform(**vars(transform)), missing
    )


# A pickle names this module first, so the others exist by the time that it asks for them.
for _name, _class in {"encoding": "Encoder", "values": "Column", "transform": "Transform"}.items():
    _module = ModuleType(f"pusolve.cli.features.{_name}")
    setattr(_module, _class, _Fields)
    sys.modules[_module.__name__] = _module
