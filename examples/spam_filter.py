"""A spam filter from word counts, where losing a real message costs nine times as much as seeing spam."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import minrisk as mr

# Made-up messages: each kind draws a few words of its own, now and then the other's, and many common ones.
rng = np.random.default_rng(0)
own = {
    "spam": ["free", "win", "prize", "cash", "claim", "urgent", "offer", "bonus", "credit", "winner"],
    "ham": ["lunch", "meeting", "home", "tonight", "sorry", "later", "thanks", "mum", "train", "coffee"],
}
common = ["the", "you", "to", "and", "for", "your", "now", "call", "is", "at", "we", "me", "on", "today"]
zipf = 1 / np.arange(1, 11)
labels = rng.choice(["ham", "spam"], 3000, p=[0.8, 0.2])


def write(label):
    kinds = rng.choice([label, "ham" if label == "spam" else "spam"], 1 + rng.poisson(3), p=[0.88, 0.12])
    words = [rng.choice(own[kind], p=zipf / zipf.sum()) for kind in kinds]
    return " ".join(rng.permutation([*words, *rng.choice(common, 6)]))


messages = pl.DataFrame({"text": [write(label) for label in labels]})
columns = mr.Columns(text=["text"])
costs = {"ham": {"ham": 0, "spam": 9}, "spam": {"ham": 1, "spam": 0}}  # costs[truth][action]
models = {
    "naive Bayes": mr.NaiveBayes(columns=columns),
    "logistic regression": mr.LinearClassifier(penalty="ridge", columns=columns),
}
print(mr.compare(models, messages, labels, costs=costs))

rule = mr.DecisionRule(models["naive Bayes"], costs=costs).fit(messages[:2000], labels[:2000])
words = np.array(own["ham"][:6] + common[:4] + own["spam"][:6])
proba = rule.predict_proba(pl.DataFrame({"text": ["", *words]}))
log_odds = np.log(proba[:, 1] / proba[:, 0])
evidence = log_odds[1:] - log_odds[0]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
order = np.argsort(evidence)
left.barh(words[order], evidence[order], color=np.where(evidence[order] > 0, "C3", "C0"))
left.set(xlabel="Added to the log-odds of spam", title="What one word says")
proba = rule.predict_proba(messages[2000:])
for name, colour in [("ham", "C0"), ("spam", "C3")]:
    scores = np.log(proba[:, 1] / proba[:, 0])[labels[2000:] == name]
    right.hist(scores, np.arange(-21, 22, 2), color=colour, alpha=0.6, label=name.capitalize())
right.axvline(0, color="black", linestyle=":", label="Even odds")
right.axvline(np.log(9), color="black", label="Filtered from 9 to 1")
right.set(xlabel="Log-odds of spam", ylabel="Messages", title="New messages")
right.legend(frameon=False, loc="upper right", fontsize="small")
plt.show()
