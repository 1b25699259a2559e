"""One reading's history, for `cinga trace`, the console and the demo. It is put together only when someone asks."""
