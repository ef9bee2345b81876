"""Best subset against stepwise, stagewise and the lasso, where a decoy column misleads a greedy search."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 12))
X[:, 3] = X[:, :3].sum(axis=1) + 0.8 * rng.normal(
    size=150
)  # Alone it is the best column, yet it adds nothing.
y = X[:, :3].sum(axis=1) + 0.8 * rng.normal(size=150)

models = {
    "Best subset": mr.SubsetRegressor(search="best", max_size=8),
    "Forward": mr.SubsetRegressor(search="forward", max_size=8),
    "Stagewise": mr.SubsetRegressor(search="stagewise", max_size=8),
    "Lasso": mr.LinearRegressor(penalty="lasso"),
}
print(mr.compare(models, X, y))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for k, (name, model) in enumerate(models.items()):
    path = model.fit(X, y).path_
    sizes = np.count_nonzero(path.coefs, axis=1)
    shown = [size for size in range(1, 9) if size in sizes]
    left.plot(
        shown, [path.train_loss[sizes == size].min() for size in shown], "o-", markersize=7 - k, label=name
    )
    right.bar(np.arange(12) + 0.2 * k - 0.3, model.coef_, 0.2)
left.set(xlabel="Columns in the model", ylabel="Training mean squared error", title="The fit at each size")
left.legend(frameon=False)
right.plot(np.arange(12), np.arange(12) < 3, "_", color="black", markersize=24, label="Truth")
right.set(
    xticks=range(12),
    xlabel="Column (3 is the decoy)",
    ylabel="Coefficient",
    title="What cross-validation chose",
)
right.legend(frameon=False)
plt.show()
