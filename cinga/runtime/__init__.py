"""The process runtime: one supervised OS process for each service."""
