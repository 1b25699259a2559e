"""A package, so that the pipeline which these tests share stops when they are done."""
