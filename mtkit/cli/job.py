from mtkit.api.lines import warn_of_no_match as warn_of_no_match
