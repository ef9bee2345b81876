"""Least squares, logistic regression, discriminants and the SVM, with straight and curved boundaries."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
y = X[:, 1] + 0.7 > 0.9 * X[:, 0] ** 2 + 0.3 * X[:, 0] + 0.35 * rng.logistic(size=300)
curve = "poly(x0, 2) + poly(x1, 2) + x0:x1"
models = {
    "Least squares": mr.LinearClassifier("squared"),
    "Logistic regression": mr.LinearClassifier(),
    "Linear discriminant": mr.DiscriminantAnalysis("linear"),
    "Linear SVM": mr.SVMClassifier("linear", C=1),
    "Least squares on quadratics": mr.LinearClassifier("squared", formula=curve),
    "Logistic on quadratics": mr.LinearClassifier(formula=curve, alpha=1e-3),
    "Quadratic discriminant": mr.DiscriminantAnalysis("quadratic"),
    "RBF SVM": mr.SVMClassifier("rbf", C=3),
}
comparison = mr.compare(models, X, y)
print(comparison)

figure, axes = plt.subplots(2, 4, sharex=True, sharey=True, figsize=(11, 5.8), layout="constrained")
grid = np.meshgrid(np.linspace(-3.5, 3.5, 120), np.linspace(-3.5, 3.5, 120))
points = np.column_stack([side.ravel() for side in grid])
for ax, (name, model), errors in zip(axes.flat, models.items(), comparison.cost):
    model.fit(X, y)
    has_proba = hasattr(model, "predict_proba")
    scores = model.predict_proba(points)[:, 1] - 0.5 if has_proba else model.decision_function(points)
    ax.contourf(*grid, scores.reshape(120, 120), [-1e9, 0, 1e9], colors=["C0", "C1"], alpha=0.15)
    ax.contour(*grid, scores.reshape(120, 120), [0], colors="black", linewidths=1.2)
    ax.scatter(*X.T, c=np.where(y, "C1", "C0"), s=6)
    ax.set_title(f"{name}\n{errors:.0%} wrong when held out", fontsize="medium")
    ax.set(xticks=[], yticks=[], xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))
plt.show()
