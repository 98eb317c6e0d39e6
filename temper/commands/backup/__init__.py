"""`temper backup`, `temper restore` and `temper prepare-move`."""
