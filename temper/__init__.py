"""What people import or type, and what the three processes share."""
