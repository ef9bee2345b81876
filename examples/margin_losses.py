"""Hinge, logistic, squared and 0-1 loss. Only the squared loss punishes a row for being too right."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
margin = np.linspace(-2, 3, 501)
left.plot(margin, margin < 0, color="black", label="0-1")
losses = {
    "hinge": np.maximum(1 - margin, 0),
    "log_loss": np.log2(1 + np.exp(-margin)),
    "squared": (1 - margin) ** 2,
}

rng = np.random.default_rng(0)
X = np.r_[
    rng.normal([-1, 1], 0.6, (60, 2)), rng.normal([1, -0.5], 0.6, (45, 2)), rng.normal([7, -8], 0.6, (15, 2))
]
y = np.repeat([0, 1], 60)
right.scatter(*X.T, c=np.where(y, "0.2", "0.7"), s=12)
ends = np.array([-3.0, 9.0])
for (loss, values), name in zip(losses.items(), ["Hinge", "Logistic, in bits", "Squared"]):
    left.plot(margin, values, label=name)
    model = mr.LinearClassifier(loss, alpha=1e-3).fit(X, y)
    (across, up), intercept = model.coef_[0], model.intercept_[0]
    right.plot(ends, -(intercept + across * ends) / up)
    print(f"{loss}: {np.count_nonzero(model.predict(X) != y)} of {len(y)} training rows are wrong")
left.set(xlabel="Margin: the score, signed by the true class", ylabel="Loss", ylim=(-0.1, 4))
left.legend(frameon=False)
right.set(xlim=ends, ylim=(-10, 4), title="Far, easy rows drag the least-squares boundary")
plt.show()
