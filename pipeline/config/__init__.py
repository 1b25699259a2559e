"""The TOML configuration and its versions."""
