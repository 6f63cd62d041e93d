"""What users pass in, checked and converted for the core."""
