"""Every job by name. A module of this package defines a group of jobs in its `JOBS`."""

from benchmarks.jobs import (
    additive,
    auto,
    decisions,
    generative,
    glm,
    optimisers,
    paths,
    prediction,
    startup,
    subsets,
    svm,
)

_GROUPS = (glm, paths, optimisers, subsets, svm, additive, generative, decisions, auto, prediction, startup)
JOBS = {job.name: job for group in _GROUPS for job in group.JOBS}
