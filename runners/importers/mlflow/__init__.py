"""Copy MLflow's runs. There is a reader for each kind of store.

Files and databases are read without MLflow, whose client migrates a database that an earlier
version made, and adds folders to an `mlruns`.
"""
