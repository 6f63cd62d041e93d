"""Power, spectra and approximation gaps, for choosing a test and a sample size."""
