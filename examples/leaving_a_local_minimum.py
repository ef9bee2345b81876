"""Gradient descent stays in the first dip that it meets. The noise of small batches can carry a search on."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

tilts = np.random.default_rng(0).normal(0, 6, 100)
tilts -= tilts.mean()


def f(x, rows=tilts):
    """Each row tilts the same curve its own way, and the tilts cancel in the mean."""
    return (x[0] ** 2 - 1) ** 2 + 0.8 * x[0] + rows.mean() * x[0]


solver = mr.Stochastic(step=0.04, decay=0.002, batch_size=1, average=False)
runs = {
    "Gradient descent": mr.minimize(f, [1.5], mr.Gradient(step=0.04)),
    "Stochastic descent": mr.minimize(f, [1.5], solver, data=tilts),
}

figure, (left, right) = plt.subplots(
    1, 2, sharey=True, figsize=(9, 4), width_ratios=[1, 2], layout="constrained"
)
x = np.linspace(-1.7, 1.7, 200)
left.plot(f([x]), x, color="black")
for name, run in runs.items():
    left.plot(run.fun, run.x[0], "*", markersize=14)
    right.plot(run.history.points[:, 0], ".-", label=name)
    print(f"{name} ends at x = {run.x[0]:.2f}, where f is {run.fun:.2f}.")
left.set(xlabel="f(x)", ylabel="x")
right.set(xlabel="Passes over the rows")
right.legend(frameon=False)
plt.show()
