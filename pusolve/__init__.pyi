# The public names, one to a line. __init__.py reads this file, and so do type checkers.

from . import plots as plots
from . import testing as testing
from . import theory as theory
from .errors import InputError as InputError
from .errors import NegativeRiskWarning as NegativeRiskWarning
from .errors import NotConvergedError as NotConvergedError
from .errors import PusolveError as PusolveError
from .errors import PusolveWarning as PusolveWarning
from .learn.basis import GaussianBasis as GaussianBasis
from .learn.classifier import PUClassifier as PUClassifier
from .learn.classifier_cv import PUClassifierCV as PUClassifierCV
from .learn.prior import PriorEstimate as PriorEstimate
from .learn.prior import estimate_prior as estimate_prior
from .learn.ranker import PURanker as PURanker
from .learn.regressor import RidgeRegressor as RidgeRegressor
from .learn.regressor import RidgeRegressorCV as RidgeRegressorCV
from .learn.risk import pu_metrics as pu_metrics
from .learn.risk import pu_risk as pu_risk
from .learn.saved.estimators import save_model as save_model
from .learn.saved.schema import load_model as load_model
from .learn.scoring import pu_scorer as pu_scorer
from .losses import LOSSES as LOSSES
from .losses import Loss as Loss
from .problems import ClassificationProblem as ClassificationProblem
from .problems import PUProblem as PUProblem
from .problems import RidgeProblem as RidgeProblem
from .problems import WeightedPUProblem as WeightedPUProblem
from .reference.check import Diagnosis as Diagnosis
from .reference.check import Verdict as Verdict
from .reference.check import check as check
from .reference.compare import Comparison as Comparison
from .reference.compare import compare as compare
from .reference.export import export as export
from .reference.export import read_export as read_export
from .reference.vectors import read_vectors as read_vectors
from .reference.vectors import write_vectors as write_vectors
from .solvers import Answer as Answer
from .solvers import CvxpySolver as CvxpySolver
from .solvers import OSQPSolver as OSQPSolver
from .solvers import Solution as Solution
from .solvers import solve as solve
from .solvers import solve_path as solve_path
from .solvers import solvers_for as solvers_for

__version__: str
