"""Writing an output over an earlier one, whose unchanged passages keep a reviewer's edits."""
