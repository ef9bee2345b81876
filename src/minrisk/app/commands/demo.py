"""`minrisk demo`."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_breast_cancer

import minrisk
from minrisk.app import records, terminal, wording
from minrisk.app.report.files import Subject, check_report, free_name, write_report
from minrisk.app.saved import Saved
from minrisk.assess.scoring import Assessment
from minrisk.assess.validation import cross_validate
from minrisk.decisions.evaluation import Evaluation
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import counted

COSTS = {"benign": {"benign": 0, "cancer": 1}, "cancer": {"benign": 1000, "cancer": 0}}


def run(report: Path | None = None) -> None:
    if report is not None:
        check_report(report, [])
    tumours = load_breast_cancer()
    X = pl.DataFrame(tumours.data, schema=tumours.feature_names.tolist())
    is_cancer = tumours.target_names[tumours.target] == "malignant"
    y = ["cancer" if found else "benign" for found in is_cancer]
    # A plane separates these classes, so that without a penalty the probabilities would all be 0 or 1.
    rule = DecisionRule(minrisk.LinearClassifier(penalty="ridge"), costs=COSTS)
    with terminal.progress("Fitting") as step:
        rule.fit(X, y)
        step("Cross-validating")
        result = cross_validate(rule, X, y)
        about = {
            "table": "the Wisconsin breast tumour data",
            "rows": len(y),
            "roles": {"target": "diagnosis"},
        }
        basis = f"On {len(y)} held-out rows, in {result.n_folds} folds"
        subject = Subject(Saved.of(rule, about), X, result, basis, [_caution(result)])
        written = write_report(report or free_name("minrisk-demo"), subject)
    likeliest, cheapest, costs = result.likeliest, result.evaluation, records.costs_record(rule)
    assert likeliest is not None
    assert cheapest is not None
    assert costs is not None
    record = records.assessment_record(result)
    terminal.print_sections(
        [
            terminal.paragraph(
                f"Which of {len(y)} breast tumours are cancer? A ridge logistic model (alpha "
                f"{rule.classifier_.alpha_:.2g}, by cross-validation) reads {X.shape[1]} measurements of "
                "each. The table is the Wisconsin diagnostic data, bundled with scikit-learn."
            ),
            wording.costs_section(costs),
            _outcome("Predicting the likelier class", likeliest),
            _outcome("Taking the decision of least expected cost", cheapest),
            f"On held-out rows, in {result.n_folds} folds\n{wording.scores_table(record, has_costs=True)}",
            terminal.paragraph(_caution(result)),
            "Now with your own table:\n"
            "  minrisk fit TABLE.csv --target COLUMN --costs COSTS.csv --out model.minrisk\n"
            "  minrisk predict model.minrisk NEW.csv --out decisions.csv",
        ]
    )
    if written.failure is None or report is not None:
        written.tell()
    else:  # Nobody asked for it, so a read-only folder is no fault.
        terminal.notice(f"No report was written here: {written.failure}. Name a file with --report.")


def _caution(result: Assessment) -> str:
    assert result.cost is not None
    gain, one_miss = result.cost.gain, COSTS["cancer"]["benign"] / result.n_rows
    text = f"A single missed cancer adds {one_miss:.2f} to the mean cost."
    if not wording.is_measurable(gain.mean, gain.se):
        text += (
            f" So {result.n_rows} rows are too few to tell the model from always deciding "
            f"{result.constant_action!r}, which is why minrisk prints standard errors and the best constant."
        )
    return text


def _outcome(policy: str, evaluation: Evaluation) -> str:
    (_, false_alarms), (missed, found) = evaluation.confusion.tolist()
    sentence = (
        f"{policy} misses {missed} of {missed + found} cancers and raises "
        f"{counted(false_alarms, 'false alarm')}, at a mean cost of {evaluation.mean_cost:.3g}:"
    )
    return f"{terminal.paragraph(sentence)}\n{wording.confusion_table(records.confusion_record(evaluation))}"
