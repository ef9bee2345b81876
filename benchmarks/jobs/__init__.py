"""Every job by name. A module of this package defines a group of jobs in its `JOBS`."""

from importlib import import_module

_GROUPS = (
    *("glm", "paths", "optimisers", "subsets", "svm", "local", "additive", "generative"),
    *("decisions", "resampling", "auto", "prediction", "startup"),
)
JOBS = {job.name: job for group in _GROUPS for job in import_module(f"{__name__}.{group}").JOBS}
