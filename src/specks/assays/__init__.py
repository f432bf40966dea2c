"""A lab's arithmetic: from the objects in a specimen's images to its result, with an interval and its caveats.

`analysis` is the way in. `spot_check` asks a person, `checked` corrects the counts, and `status` says what is `ok`.
"""
