"""Running a model: the pipeline, its stages and runtime, and a run over many files. No torch."""
