"""Two class densities: the errors of the best boundary, and the band where it is cheaper not to decide."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import minrisk as mr

x = np.linspace(-4, 6, 2001)
joint = np.column_stack([0.6 * norm.pdf(x, 0, 1), 0.4 * norm.pdf(x, 2, 1)])  # p(x, class)
posterior = joint / joint.sum(axis=1, keepdims=True)

figure, axes = plt.subplots(1, 2, sharey=True, figsize=(10, 3.6), layout="constrained")
for ax, reject_cost in zip(axes, [None, 0.2]):
    actions = mr.decide(posterior, ["A", "B"], reject_cost=reject_cost)
    errors = 0
    for k, (truth, other) in enumerate(["AB", "BA"]):
        ax.plot(x, joint[:, k], color=f"C{k}", label=f"p(x, {truth})")
        is_wrong = actions == other
        ax.fill_between(
            x, joint[:, k], where=is_wrong, color=f"C{k}", alpha=0.5, label=f"{truth} called {other}"
        )
        errors += np.trapezoid(joint[:, k] * is_wrong, x)
    title = f"Always decide: {errors:.1%} wrong"
    if reject_cost:
        band = x[actions == "reject"]
        ax.axvspan(band[0], band[-1], color="0.9", zorder=0, label="Rejected")
        rejected = np.trapezoid(joint.sum(axis=1) * (actions == "reject"), x)
        title = f"Reject at a cost of {reject_cost}: {errors:.1%} wrong, {rejected:.0%} rejected"
    ax.set(xlabel="x", ylim=(0, 0.26), title=title)
    print(title)
axes[0].set_ylabel("Joint density")
axes[1].legend(frameon=False)
plt.show()
