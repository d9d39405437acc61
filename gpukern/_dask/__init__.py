"""The graphs behind `gpukern.dask`.

`job` checks a call's arguments and makes Dask arrays of them. `tiles` and `search` build the graph
of distances and that of neighbours, and `parts` combines distances from chunks of features.
"""
