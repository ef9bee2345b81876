"""Smoothness is sparsity in a Fourier basis: a smooth curve needs few waves, and noise needs them all."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
x, frequencies = np.arange(256) / 256, np.arange(1, 41)
angles = 2 * np.pi * np.outer(x, frequencies)
waves = np.c_[np.cos(angles), np.sin(angles)]
truth = np.exp(1.2 * np.sin(2 * np.pi * x)) + 0.6 * np.cos(6 * np.pi * x)
y = truth + rng.normal(0, 0.5, 256)
models = {
    "Least squares": (mr.LinearRegressor(), "C0"),
    "Lasso": (mr.LinearRegressor(penalty="lasso", cv=10, cv_rule="1se"), "C3"),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(x, y, ".", color="0.75", markersize=3)
left.plot(x, truth, "--", color="black", label="Truth", zorder=3)
for shift, (name, (model, colour)) in zip([-0.2, 0.2], models.items()):
    fitted, n_waves = model.fit(waves, y).predict(waves), np.count_nonzero(model.coef_)
    left.plot(x, fitted, color=colour, linewidth=1 + (name == "Lasso"), label=name)
    amplitudes = np.hypot(*model.coef_.reshape(2, -1))
    right.bar(frequencies + shift, amplitudes, 0.4, color=colour, label=f"{name}: {n_waves} of 80 waves")
    print(
        f"{name}: {n_waves} waves, mean squared distance from the truth {np.mean((fitted - truth) ** 2):.3f}"
    )
left.set(xlabel="x", ylabel="y")
right.set(xlabel="Frequency", ylabel="Amplitude")
left.legend(frameon=False)
right.legend(frameon=False)
plt.show()
