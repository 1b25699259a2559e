"""A guided tour in the terminal. It scripts only what is sent and what is broken; all that it shows is read back."""
