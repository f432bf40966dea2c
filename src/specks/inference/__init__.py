"""The model folder, the runtime, tiling and results. No torch."""
