"""What is behind `gpukern.dask`.

`job` checks a call's arguments and makes Dask arrays of them, `graphs`, `searches` and `sums`
build the tasks, and `parts` combines distances from chunks of features.
"""

from gpukern._inputs.extras import from_extra

from_extra("dask.array", "dask", "gpukern.dask")
