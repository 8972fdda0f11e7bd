"""Real PyTorch code, where PyTorch is installed."""

import pytest

from pusolve import ClassificationProblem, PUProblem, check
from pusolve.testing import check_objective
from tests.reference.slips import pu_data

torch = pytest.importorskip("torch")
P, U = pu_data(0, d=8)


def test_a_gradient_from_autograd_with_half_the_penalty_is_named():
    problem = PUProblem(P, U, prior=0.4, lam=0.2, loss="sigmoid")
    pos, unl = (torch.tensor(rows, dtype=torch.float32) for rows in (P, U))

    def slopes(*model):
        w, b = (torch.tensor(v, dtype=torch.float32, requires_grad=True) for v in model)
        risk = 0.4 * (1 - 2 * torch.sigmoid(pos @ w + b)).mean() + torch.sigmoid(unl @ w + b).mean()
        return torch.autograd.grad(risk + 0.1 / 2 * w @ w, (w, b))

    factors = check_objective(problem, gradient=slopes).gradient.factors
    assert list(factors.values()) == [pytest.approx(0.5, rel=1e-3)]


def test_minibatch_adam_with_the_wrong_decay():
    torch.manual_seed(0)
    pos, unl = (torch.tensor(rows, dtype=torch.float32) for rows in (P, U))
    layer, softplus = torch.nn.Linear(8, 1), torch.nn.functional.softplus
    groups = [{"params": [layer.weight], "weight_decay": 0.2}, {"params": [layer.bias]}]
    optimiser = torch.optim.Adam(groups, lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1500)
    for _ in range(1500):
        optimiser.zero_grad()
        batch = unl[torch.randperm(90)[:45]]
        (softplus(layer(batch)).mean() - 0.4 * layer(pos).mean()).backward()
        optimiser.step()
        schedule.step()
    problem = PUProblem(P, U, prior=0.4, lam=0.1, loss="logistic")
    for answer in ((layer,), (layer.weight, layer.bias)):
        hint = check(problem, *answer).closest
        assert (hint.kind, hint.value) == ("lam", pytest.approx(0.2, rel=0.1))


def test_weight_decay_is_lam_with_the_bias_penalised():
    rows, labels = torch.tensor(U), (torch.arange(90) < 36).double()
    layer = torch.nn.Linear(8, 1).double()
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.3, momentum=0.7, weight_decay=0.3)
    for _ in range(300):
        optimiser.zero_grad()
        torch.nn.BCEWithLogitsLoss()(layer(rows)[:, 0], labels).backward()
        optimiser.step()
    problem = ClassificationProblem(U, labels.numpy(), lam=0.3, loss="logistic")
    (found,) = check(problem, layer).diagnoses
    assert found.kind == "intercept_penalized" and "weight_decay" in found.message
