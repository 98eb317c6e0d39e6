"""What users write and read: resources and reason codes. Also what servers report, and plays."""
