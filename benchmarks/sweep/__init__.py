"""Every estimator and command, through every interface and at several sizes, beside its fastest peer."""
