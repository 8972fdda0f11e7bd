"""Excess risk: its two parts against model size, and consistency as a learning curve."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pusolve import theory

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")

# A richer class comes closer to the Bayes predictor, and its best member is harder to find.
bump = theory.NoisyFunction(lambda X: np.exp(-6 * (X[:, 0] - 0.3) ** 2), sigma2=0.1)
degrees = range(1, 10)
splits = [
    theory.split_excess_risk(
        make_pipeline(PolynomialFeatures(degree), LinearRegression()), bump, n=150, n_repeats=30
    )
    for degree in degrees
]
for part, style in (("approximation", "o-"), ("estimation", "s-"), ("excess", "k--")):
    left.semilogy(degrees, [getattr(split, part).value for split in splits], style, label=part)
left.set(title="Polynomials on 150 rows", xlabel="degree", ylabel="squared risk above Bayes")
left.legend(frameon=False)

classes = theory.GaussianClasses([[0, 0], [2, 0], [1, 2]], priors=[0.5, 0.3, 0.2])
X, y = classes.sample(100_000)
measured = theory.empirical_risk(y, classes.bayes_predict(X), loss="zero_one")
print(f"Bayes risk {classes.bayes_risk:.4f}; the Bayes predictor's empirical risk {measured:.4f}")

learners = {
    "1 neighbour: not consistent": KNeighborsClassifier(1),
    "√n neighbours": lambda n: KNeighborsClassifier(round(n**0.5)),
    "linear discriminant": LinearDiscriminantAnalysis(),
}
for name, learner in learners.items():
    curve = theory.learning_curve(
        learner, classes, [30, 100, 300, 1000, 3000], n_repeats=20, n_test=1000
    )
    right.errorbar(curve.sizes, curve.values, curve.standard_errors, marker="o", label=name)
    print(f"{name:28} slope {curve.slope:.2f}")
right.set(xscale="log", yscale="log", xlabel="training rows", ylabel="error rate above Bayes")
right.set_title("Three Gaussian classes")
right.legend(frameon=False)

figure.savefig("theory_risk.png")
