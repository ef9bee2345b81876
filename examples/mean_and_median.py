"""Squared loss leads to the conditional mean, and absolute loss to the median. Skewed noise parts them."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
x = rng.uniform(0, 1, 6000)
y = np.sin(2 * np.pi * x) + (0.5 + 2 * x) * rng.exponential(size=6000)
grid = np.linspace(0, 1, 101)
# Exponential noise has mean 1 and median log 2.
targets = {"squared": ("mean", 1.0, np.square), "absolute": ("median", np.log(2), np.abs)}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[3, 2], layout="constrained")
left.plot(x[:1500], y[:1500], ".", color="0.75", markersize=2)
nearby, guesses = y[np.abs(x - 0.75) < 0.05], np.linspace(-0.8, 2.2, 200)
for colour, (loss, (name, centre, penalty)) in zip(["C3", "C0"], targets.items()):
    fitted = mr.LinearRegressor(loss, formula="bs(x0, df=6)").fit(x[:, None], y).predict(grid[:, None])
    true = np.sin(2 * np.pi * grid) + (0.5 + 2 * grid) * centre
    left.plot(grid, fitted, color=colour, linewidth=2, label=f"Fit by {loss} loss")
    left.plot(grid, true, color=colour, linestyle="--", linewidth=1, label=f"True {name}")
    risk = penalty(nearby - guesses[:, None]).mean(axis=1)
    right.plot(guesses, risk / risk.min(), color=colour, label=f"{loss.capitalize()} loss")
    right.axvline(
        getattr(np, name)(nearby), color=colour, linestyle="--", linewidth=1, label=name.capitalize()
    )
    print(f"The {loss} loss's fit is {np.abs(fitted - true).mean():.2f} from the true {name}, on average.")
left.set(xlabel="x", ylabel="y", ylim=(-1.2, 6))
right.set(xlabel="A guess of y, for x near 0.75", ylabel="Mean loss, over its least value")
left.legend(loc="upper left", ncols=2, framealpha=1)
right.legend(framealpha=1)
plt.show()
