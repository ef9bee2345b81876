"""The HTML report: one page that needs no network, no script and no plotting library."""
