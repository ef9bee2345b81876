"""One algorithm per file. Solvers know no estimator and no storage."""
