"""Bias and variance of ridge on 100 sets of 25 points from sin(2πx), and what bagging does to them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import minrisk as mr


def truth(X):
    return np.sin(2 * np.pi * X[:, 0])


def bumps(X):
    return np.exp(-0.5 * ((X - np.linspace(0, 1, 24)) / 0.06) ** 2)


ridge, alphas = mr.LinearRegressor(standardize=False), np.logspace(-5, 1, 7)
models = {"One ridge fit": ridge, "A bag of 20": mr.BaggedRegressor(ridge, rounds=20)}
results = {
    name: mr.simulate_bias_variance(
        make_pipeline(FunctionTransformer(bumps), model),
        truth,
        noise_sd=0.3,
        n=25,
        over={"alpha": alphas},
        n_jobs=1,
    )
    for name, model in models.items()
}

figure = plt.figure(figsize=(10, 6.5), layout="constrained")
top, bottom = figure.subfigures(2)
results["One ridge fit"].plot_fits(alphas[[1, 3, 5]], axes=top.subplots(1, 3, sharey=True))
for ax, (name, result) in zip(bottom.subplots(1, 2), results.items()):
    print(f"{name}: {result}\n")
    result.plot(ax)
    ax.set(title=name, yscale="linear", ylim=(0, 1.15))
plt.show()
