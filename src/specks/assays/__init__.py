"""A lab's arithmetic: from the objects in a specimen's images to its result, with an interval and its caveats.

`analysis` is the way in. `status` decides what is `ok`, and `uncertainty` what a model's errors add.
"""
