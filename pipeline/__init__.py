"""What every service shares: contracts, configuration, the runner, the ledger and the adapters."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())  # only a service's own process prints its log
