"""The statistics of a spot check, as functions of arrays: which questions to ask, and what their answers show.

The units of a specimen are the model's candidates, and the areas that tile its images. Every real object belongs to
one unit: to the candidate that boxes it, or else to the area that holds its centre. So a random sample of the units
estimates the true count, however good or bad the model is.
"""
