"""What MkDocs adds to the pages under docs/."""
