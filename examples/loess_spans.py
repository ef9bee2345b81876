"""Loess over a grid of spans: a narrow one follows the noise, and a wide one misses the bump."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr


def truth(x):
    return np.sin(4 * x) + 1.5 * np.exp(-(((x - 0.6) / 0.07) ** 2))


rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 1, 300))
X, y = x[:, None], truth(x) + rng.normal(0, 0.3, 300)
chosen = mr.LocalRegressor(span=np.geomspace(0.04, 1, 15)).fit(X, y)
print(f"Cross-validation chose a span of {chosen.span_:.2f}.")

figure, axes = plt.subplot_mosaic(
    "abe;cde", figsize=(11, 4.8), width_ratios=[2, 2, 2.2], layout="constrained"
)
for key, span in zip("abcd", [0.04, chosen.span_, 0.5, 1.0]):
    fitted, sd = mr.LocalRegressor(span=span).fit(X, y).predict(X, return_std=True)
    axes[key].plot(x, y, ".", color="0.7", markersize=3)
    axes[key].plot(x, truth(x), "--", color="black", linewidth=1, label="Truth")
    axes[key].plot(x, fitted, color="C3", label="Fit, ± 2 sd")
    axes[key].fill_between(x, fitted - 2 * sd, fitted + 2 * sd, color="C3", alpha=0.2, linewidth=0)
    axes[key].set(title=f"Span {span:.2f}", xticks=[], yticks=[], ylim=(-1.6, 3))
axes["d"].legend(frameon=False, loc="lower left")
path = chosen.path_
axes["e"].plot(path.values, path.train_loss, color="0.45", label="Training")
axes["e"].errorbar(
    path.values, path.cv_loss, path.cv_se, fmt="o-", color="C3", markersize=3, label="Held out"
)
axes["e"].axvline(chosen.span_, color="black", linestyle=":")
axes["e"].set(xscale="log", xlabel="Span", ylabel="Mean squared error")
axes["e"].legend(frameon=False, loc="upper left")
plt.show()
