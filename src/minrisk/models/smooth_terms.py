"""What a fit says of its formula's smooth terms."""

import numpy as np

from minrisk.data.schema import Group, Schema
from minrisk.errors import InputError, listed
from minrisk.models.estimation import Status
from minrisk.models.linear_fit import LinearFit


def smooth_groups(schema: Schema) -> list[Group]:
    if schema.formula is None:
        return []
    return [group for group, is_smooth in zip(schema.groups, schema.formula.is_smooth) if is_smooth]


def refuse_smooths(schema: Schema, what: str) -> None:
    if groups := smooth_groups(schema):
        raise InputError(
            f"{what} cannot choose the smoothness of {listed(group.name for group in groups)}. Use a spline "
            "of fixed flexibility, such as ns(x, df=5)."
        )


def effective_freedom(fit: LinearFit) -> dict[str, float]:
    """By smooth term; with three or more classes, for one contrast."""
    if (freedom := fit.freedom) is None:
        return {}
    return {g.name: float(freedom[g.terms].sum()) / fit.loss.n_outputs for g in smooth_groups(fit.schema)}


def shrunk_terms(fit: LinearFit) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the terms whose coefficients have no standard error, and that mean nothing on their own."""
    shrunk, opaque = np.zeros((2, len(fit.status)), dtype=bool)
    if (formula := fit.schema.formula) is not None and any(formula.is_smooth):
        roughness = np.r_[0.0, formula.roughness()]
        for group, factors, is_smooth in zip(fit.schema.groups, formula.terms, formula.is_smooth):
            is_rough, terms = roughness[group.terms] > 0, group.terms
            is_curved = is_smooth and fit.coef[..., terms][..., is_rough].any()
            shrunk[terms] = is_rough | is_curved
            if not (is_curved and all(formula.factors[k].basis is None for k in factors)):
                opaque[terms] = shrunk[terms]
    return shrunk, opaque


def about_smooths(fit: LinearFit) -> list[str]:
    if not (groups := smooth_groups(fit.schema)):
        return []
    notes = ["Smoothness was chosen from the data, so curved terms have no p-values. Plot their effects."]
    freedom = effective_freedom(fit)
    room = {g.name: np.count_nonzero(fit.status[g.terms] != Status.OMITTED) for g in groups}
    assert fit.schema.formula is not None
    curves = {factor.name for factor in fit.schema.formula.factors if factor.basis is not None}
    if cramped := [
        name for name, edf in freedom.items() if name in curves and edf > max(0.9 * room[name], 15)
    ]:
        notes.append(f"Nearly all freedom is used by {listed(cramped)}. Try more, as in s(x, df=40).")
    return notes
