"""Taylor polynomials of sin. Newton's method steps to the bottom of the one of order two."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
x = np.linspace(-7, 7, 300)
left.plot(x, np.sin(x), color="black", linewidth=2, label="sin")
for order in (1, 3, 5, 9, 13):
    left.plot(x, mr.taylor(np.sin, 0.0, order)(x), label=f"Order {order}")
left.set(xlabel="x", ylim=(-2, 3), title="Taylor polynomials about 0")
left.legend(ncols=3, loc="upper center", framealpha=1)


def f(x):
    return np.exp(x) - 2 * x


result = mr.minimize(f, 2.5, "newton")
points, x = result.history.points.ravel(), np.linspace(-0.7, 2.8, 300)
right.plot(x, f(x), color="black", linewidth=2, label="exp(x) - 2x")
for step, (start, end) in enumerate(pairwise(points[:4])):
    bowl, colour = mr.taylor(f, start, 2), f"C{step}"
    right.plot(x, bowl(x), color=colour, linewidth=1, label=f"Bowl of step {step + 1}")
    right.plot(start, f(start), "o", color=colour)
    right.plot([end, end], [bowl(end), f(end)], ":x", color=colour, markevery=[0])
right.set(xlabel="x", ylim=(0, 10), title="Newton steps to the bottom of each bowl")
right.legend(loc="upper left", framealpha=1)
print(f"Newton's method reached {float(result.x):.10f} in {result.nit} steps; log 2 is {np.log(2):.10f}.")
plt.show()
