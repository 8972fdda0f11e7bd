"""Learn to spot malignant tumours from some confirmed cases and a pile of undiagnosed ones."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from pusolve import PURanker

X, benign = load_breast_cancer(return_X_y=True)
malignant = benign == 0

# Only 80 of the 212 malignant tumours carry a label. No benign one does.
labelled = np.zeros(len(X), dtype=bool)
labelled[np.random.default_rng(0).choice(np.flatnonzero(malignant), 80, replace=False)] = True

model = PURanker().fit(X, labelled)

estimate, truth = model.prior_estimate_, malignant[~labelled]
print(
    f"Malignant share of the unlabeled rows: estimated {estimate.prior:.2f} "
    f"({estimate.low:.2f} to {estimate.high:.2f}), truly {truth.mean():.2f}"
)
print(f"Held-out AUC of the labelled rows against the others: {model.held_out_auc_:.3f}")
print(f"Largest duality gap of the fits: {max(each.gap for each in model.solutions_):.1e}")

top = np.argsort(-model.decision_function(X[~labelled]))[:100]
print(
    f"The top 100 should hold {model.recall_at(100):.0%} of the hidden malignant tumours, "
    f"and do hold {truth[top].sum() / truth.sum():.0%}"
)

found = model.predict(X[~labelled])
print(
    f"Flagged {found.sum()} unlabeled rows, among them {np.sum(found & truth)} of the "
    f"{truth.sum()} malignant ones: an error rate of {np.mean(found != truth):.1%}"
)
