"""Early stopping as a complexity knob: more steps act much like a weaker ridge penalty."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

rng = np.random.default_rng(0)
X = rng.normal(size=(2080, 60))
y = X @ rng.normal(0, 0.2, 60) + rng.normal(0, 1.2, 2080)
train, held_out = (X[:80], y[:80]), (X[80:], y[80:])

stopped = mr.LinearRegressor(solver=mr.Gradient(step=0.02), max_iter=5000, patience=5000)
steps = stopped.fit(*train, validation=held_out).path_
ridge = mr.LinearRegressor().path(*train, values=1 / (0.02 * np.geomspace(1, 5000, 60)))
ridge_loss = np.mean((ridge.coefs @ held_out[0].T + ridge.intercepts[:, None] - held_out[1]) ** 2, axis=1)
print(
    f"Best step: {steps.chosen}, held-out loss {steps.cv_loss.min():.2f}. Best ridge: {ridge_loss.min():.2f}."
)

figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(10, 3.8), layout="constrained")
panels = [
    (left, steps.values[1:], steps.train_loss[1:], steps.cv_loss[1:], "Steps of gradient descent"),
    (right, 1 / ridge.values, ridge.train_loss, ridge_loss, "1 / alpha of ridge"),
]
for ax, knob, train_loss, held_out_loss, name in panels:
    ax.plot(knob, train_loss, color="0.45", label="Training")
    ax.plot(knob, held_out_loss, color="C3", label="Held out")
    ax.axvline(knob[held_out_loss.argmin()], color="black", linestyle=":", label="Best")
    ax.set(xscale="log", xlabel=name)
left.set_ylabel("Mean squared error")
left.legend(frameon=False, loc="lower left")
plt.show()
