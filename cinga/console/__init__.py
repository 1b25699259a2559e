"""The web console: a JSON API over the pipeline's own records, and the static page that draws them.

It has no timer of its own. It reads only when a page or Prometheus asks, and so costs nothing without a viewer.
"""
