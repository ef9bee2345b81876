"""A model under dataset shift, before and after correction: first the inputs move, and then the classes."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 4), layout="constrained")

# A line is the wrong shape for this curve, so it matters where it is fitted. Weights need no new labels.
X_old, X_new = rng.normal(0, 1, (2000, 1)), rng.normal(1.2, 0.5, (2000, 1))
y_old, y_new = (np.sin(1.5 * X[:, 0]) + X[:, 0] / 4 + rng.normal(0, 0.2, 2000) for X in (X_old, X_new))
print(shift := mr.detect_shift(X_old, X_new))
left.plot(X_old[:400], y_old[:400], ".", color="0.7", markersize=3, label="Training rows")
left.plot(X_new[:400], y_new[:400], ".", color="C1", markersize=3, label="New rows")
ends = np.array([[-3.0], [3.0]])
for name, weights, colour in [("As trained", None, "C0"), ("Weighted", shift.weights, "C3")]:
    model = mr.LinearRegressor().fit(X_old, y_old, sample_weight=weights)
    error = np.mean((model.predict(X_new) - y_new) ** 2)
    left.plot(ends, model.predict(ends), color=colour, label=f"{name}: new error {error:.2f}")
left.set(xlabel="x", ylabel="y", xlim=(-3, 3), ylim=(-2.2, 2.6), title="The inputs move")
left.legend(frameon=False, loc="lower right", markerscale=3)

# Half of the training rows are ill, but only 5% of the new ones. Each class looks as it did.
ill_old, ill_new = rng.random(2000) < 0.5, rng.random(40_000) < 0.05
X_old, X_new = (rng.normal(2.0 * ill)[:, None] for ill in (ill_old, ill_new))
for name, priors, colour in [("As trained", None, "C0"), ("With the new priors", [0.95, 0.05], "C3")]:
    rule = mr.DecisionRule(mr.LinearClassifier(), priors=priors).fit(X_old, ill_old)
    proba, errors = rule.predict_proba(X_new)[:, 1], np.mean(rule.predict(X_new) != ill_new)
    bins = [(proba >= low) & (proba < low + 0.1) for low in np.arange(10) / 10]
    said, seen = ([values[rows].mean() for rows in bins] for values in (proba, ill_new))
    right.plot(said, seen, "o-", color=colour, label=f"{name}: {errors:.1%} wrong")
right.plot([0, 1], [0, 1], ":", color="black")
right.set(
    xlabel="Predicted probability",
    ylabel="Share of the new rows who are ill",
    title="The classes' shares move",
)
right.legend(frameon=False)
plt.show()
