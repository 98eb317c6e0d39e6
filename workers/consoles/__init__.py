"""A worker's work with serial consoles, which runs beside its activities and never passes through Temporal."""
