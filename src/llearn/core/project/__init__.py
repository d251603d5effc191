"""Turn what a user names into modules: folders, compilation databases and tables of source."""
