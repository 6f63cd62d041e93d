"""Maps from raw rows to the float codes that kernels work on."""
