"""Projected against shortened steps at a constraint, and the subgradients at a corner."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11.5, 3.9), layout="constrained")


def bowl(x):
    return (x[0] - 2) ** 2 + 3 * (x[1] - 1.6) ** 2


disc, grid = mr.Ball(radius=1), np.meshgrid(np.linspace(-1.3, 1.9, 99), np.linspace(-1.1, 2.1, 99))
left.contour(*grid, bowl(grid), np.linspace(0.5, 5, 12) ** 2, colors="0.8", linewidths=0.7)
left.add_patch(plt.Circle((0, 0), 1, fill=False))
for strategy in ("project", "shorten"):
    run = mr.minimize(bowl, [-0.8, 0.3], mr.Gradient(step=0.2, strategy=strategy), constraint=disc)
    left.plot(*run.history.points.T, "o-", markersize=4, label=strategy.capitalize())
    print(f"{strategy}: {run.nit} steps, to {run.x.round(3)}")
free_step = run.history.points[0] - 0.2 * mr.gradient(bowl, run.history.points[0])
left.plot(*free_step, "x", color="black", label="First step, if it were free")
left.set(aspect="equal", title="Staying inside a disc")
left.legend(loc="lower center", fontsize="small", framealpha=1)


def corner(x):
    return np.abs(x) + 0.25 * (x - 1) ** 2


x = np.linspace(-1.5, 1.5, 301)
middle.plot(x, corner(x), color="black", linewidth=2)
for slope in np.linspace(-1.5, 0.5, 5):
    middle.plot(x, corner(0) + slope * x, color="C3" if slope == 0 else "C0", linewidth=1)
middle.set(
    xlabel="x",
    ylim=(-0.7, 2.5),
    title="Every slope from -1.5 to 0.5 fits under\nthe corner; 0 (red) makes it a minimum",
)

run = mr.minimize(corner, 1.4, mr.Subgradient(step=0.5, decay=0.2), grad=lambda x: np.sign(x) + (x - 1) / 2)
right.plot(run.history.points[:50], ".-")
right.axhline(0, color="black", linewidth=0.7)
right.set(xlabel="Step", ylabel="x", title="The slope never fades,\nso the steps must shrink")
plt.show()
