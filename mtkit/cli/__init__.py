"""The command line, one file a command. Each imports its work when called, so help is instant."""
