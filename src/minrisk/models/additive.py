"""Estimating a model with smooth terms, whose smoothness is chosen from the data."""

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.models.estimation import Estimate, Status, estimate_from, screen, with_theta
from minrisk.models.linear_training import Training
from minrisk.models.smoother import FITTED, Smoother
from minrisk.objective.loss import Loss
from minrisk.objective.risk import make_risk
from minrisk.solvers.smoothness import Block

Array = np.ndarray
_FAINT_EVIDENCE = 0.25
_MOST_JOINT_TERMS = 1500


def smooth_blocks(training: Training, usable: Array) -> list[Block]:
    """One for each smooth term of the formula."""
    blocks, roughness = [], training.roughness
    for group in () if roughness is None else training.schema.groups:
        assert roughness is not None
        terms = np.r_[group.terms]
        if len(terms := terms[usable[terms] & (roughness[terms] > 0)]):
            blocks.append(Block(terms, roughness[terms]))
    return blocks


def _ridge_block(training: Training, usable: Array) -> list[Block]:
    """The terms that are not rough, under the model's ridge."""
    scales = training.penalty_scales(training.design.moments)
    terms = np.flatnonzero(usable & (scales > 0) & (training.roughness is None or training.roughness == 0))
    return [Block(terms, scales[terms], toll=0.0)] if len(terms) else []


def estimate_additive(training: Training, shrinks_all: bool = False) -> tuple[Estimate, float]:
    """With a penalty on roughness, and perhaps a ridge on all other terms. Returns the ridge's alpha too."""
    design, status = training.design, screen(training.design, training.intercept)
    ridged = _ridge_block(training, status == Status.ESTIMATED) if shrinks_all else []
    if not ridged:
        status[training.schema.base_terms(training.intercept)] = Status.OMITTED
    if not (blocks := smooth_blocks(training, status == Status.ESTIMATED) + ridged):
        training.design = design.flattened()
        plain = training.estimate_unpenalised(training.options.standard_errors is not None)
        return plain._replace(freedom=np.isin(plain.status, FITTED) * float(training.loss.n_outputs)), 0.0
    if shrinks_all:  # Such a model is for prediction, which gains from faint curves too.
        blocks = [block._replace(toll=min(block.toll, _FAINT_EVIDENCE)) for block in blocks]
    smoother = Smoother(training, design, blocks, status)
    if not training.suits_patches:
        design = design.flattened()

    def solve(loss: Loss, _: Array | None) -> Estimate:
        ridge, flattened, freedom, start = smoother.choose(loss)
        held = smoother.held | flattened
        restraint = None if training.restrain is None else training.restrain(held)
        risk = make_risk(design, loss, ridge, held, restraint)
        return estimate_from(risk, start, training.settings, status)._replace(freedom=freedom)

    estimate = with_theta(solve, design, training.loss, None, smoother.loss)
    if ridged:
        return estimate, float(np.exp(smoother.smoothness.strengths[-1]))
    if _separates(estimate) and Status.SEPARATED not in status:
        for block in blocks:
            status[block.terms] = np.where(smoother.smoothness.flattened[block.terms], 0, Status.SEPARATED)
    return estimate, 0.0


def _separates(estimate: Estimate) -> bool:
    """Whether every row's own class is its likeliest."""
    risk, solution = estimate.risk, estimate.solution
    if risk.loss.name != "log loss" or solution.value > 0.2:
        return False
    coef = risk.shaped(solution.coef)
    return not risk.design.sum_rows(lambda y, eta, _: risk.loss.value(y, eta) >= np.log(2), coef)


def smooth_beside_penalty(training: Training, status: Array) -> tuple[Array, Array]:
    """A ridge for the smooth terms, and those that it flattens. Another stands in for the penalty."""
    design, usable, roughness = training.design, status == Status.ESTIMATED, training.roughness
    ridge, flattened = np.zeros(design.n_terms), np.zeros(design.n_terms, dtype=bool)
    if roughness is None or not (blocks := smooth_blocks(training, usable)):
        return ridge, flattened
    kept, others = np.arange(design.n_terms), _ridge_block(training, usable)
    if design.n_terms * training.loss.n_outputs > _MOST_JOINT_TERMS:  # Words or levels by the thousand.
        kept = np.unique(
            np.concatenate([[0], design.storage.dense_terms, *(block.terms for block in blocks)])
        )
        design = with_terms(design, kept[1:])
        others = [
            Block(terms[mask], sizes[mask], toll)
            for terms, sizes, toll in others
            if (mask := np.isin(terms, kept)).any()
        ]
    blocks = [block._replace(terms=np.searchsorted(kept, block.terms)) for block in blocks + others]
    smoother = Smoother(training, design, blocks, status[kept])
    ridge[kept], flattened[kept], *_ = smoother.choose(smoother.loss)
    return ridge * (roughness > 0), flattened & (roughness > 0)
