"""Every job by name. A module of this package defines a group of jobs in its `JOBS`."""

from benchmarks.jobs import glm, optimisers, paths, prediction, startup, subsets

JOBS = {
    job.name: job for group in (glm, paths, optimisers, prediction, startup, subsets) for job in group.JOBS
}
