"""Screening where a missed cancer costs 1000 and a false alarm 1: the likeliest class is a poor decision."""

import matplotlib.pyplot as plt
import numpy as np

import minrisk as mr

# A made-up marker, higher in the 1% who have cancer.
rng = np.random.default_rng(0)
truth = rng.choice(["cancer", "normal"], 100_000, p=[0.01, 0.99])
marker = rng.normal(3.0 * (truth == "cancer"))[:, None]
train, test = slice(0, 50_000), slice(50_000, None)
costs = {"cancer": {"cancer": 0, "normal": 1000}, "normal": {"cancer": 1, "normal": 0}}
rules = {
    "Likeliest class": mr.DecisionRule(mr.LinearClassifier()),
    "Least expected cost": mr.DecisionRule(mr.LinearClassifier(), costs=costs),
}

figure, (left, right) = plt.subplots(1, 2, sharex=True, figsize=(10, 3.8), layout="constrained")
ill, well = (marker[test, 0][truth[test] == name] for name in ("cancer", "normal"))
for values, name, colour in [(well, "Normal", "C0"), (ill, "Cancer", "C3")]:
    left.hist(values, np.linspace(-4, 7, 56), color=colour, alpha=0.6, log=True, label=name)
grid = np.linspace(-4, 7, 551)
right.plot(grid, [(1000 * np.sum(ill < cut) + np.sum(well >= cut)) / 50_000 for cut in grid], color="C2")
for style, (name, rule) in zip([":", "-"], rules.items()):
    rule.fit(marker[train], truth[train])
    threshold = grid[rule.predict(grid[:, None]) == "cancer"][0]
    (_, missed), (false_alarms, _) = rule.evaluate(marker[test], truth[test]).confusion
    print(label := f"{name}:\n{missed:,.0f} missed, {false_alarms:,.0f} false alarms")
    left.axvline(threshold, color="black", linestyle=style)
    right.axvline(threshold, color="black", linestyle=style, label=label)
left.set(xlabel="Marker", ylabel="People")
right.set(xlabel="Alarm above this marker", ylabel="Cost per person", yscale="log")
left.legend(frameon=False)
right.legend(loc="lower right", framealpha=1, fontsize="small")
plt.show()
