"""Learn to spot malignant tumours from some confirmed cases and a pile of undiagnosed ones."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from pusolve import PUClassifierCV

X, benign = load_breast_cancer(return_X_y=True)
malignant = benign == 0

# Only 80 of the 212 malignant tumours carry a label. No benign one does.
labelled = np.zeros(len(X), dtype=bool)
labelled[np.random.default_rng(0).choice(np.flatnonzero(malignant), 80, replace=False)] = True

model = PUClassifierCV().fit(X, labelled)

estimate, truth = model.prior_estimate_, malignant[~labelled]
print(
    f"Malignant share of the unlabeled rows: estimated {estimate.prior:.2f} "
    f"({estimate.low:.2f} to {estimate.high:.2f}), truly {truth.mean():.2f}"
)
print(f"Chosen: a {model.cv_results_['basis'][model.best_index_]} basis, λ = {model.lam_:.2g}")
print(f"Certificate: {model.solution_.status}, duality gap {model.solution_.gap:.1e}")

found = model.predict(X[~labelled])
print(
    f"Flagged {found.sum()} unlabeled rows, among them {np.sum(found & truth)} of the "
    f"{truth.sum()} malignant ones: an error rate of {np.mean(found != truth):.1%}"
)
