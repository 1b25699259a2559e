"""What every service shares: contracts, configuration, the runner, the ledger and the adapters."""
