"""Gradient, Newton, coordinate and stochastic descent on one convex problem: a logistic loss."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
X = rng.multivariate_normal([0, 0], [[1, 0.75], [0.75, 1]], 400)
signs = np.sign(X @ [1.5, -0.5] + rng.logistic(size=400))
margins = X * signs[:, None]


def loss(slopes, rows=margins):
    return np.logaddexp(0, -rows @ slopes).mean() + 0.01 * slopes @ slopes


start = [-0.3, -0.6]
runs = {
    "Gradient": mr.minimize(loss, start, mr.Gradient(step=2.0), tol=1e-6),
    "Newton": mr.minimize(loss, start, "newton"),
    "Coordinate": mr.minimize(loss, start, "coordinate", tol=1e-6),
    "Stochastic": mr.minimize(
        loss, start, mr.Stochastic(step=3.0, decay=0.02, batch_size=20, average=False), data=margins
    ),
}
for name, run in runs.items():
    print(f"{name}: {run.nit} iterations, to a loss of {run.fun:.5f}")
figure = mr.plot_tracks(loss, runs, limits=((-0.5, 2.0), (-1.0, 0.5)))
figure.set_size_inches(9.2, 4.4)
plt.show()
