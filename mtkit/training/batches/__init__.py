"""What each update trains on: the plan of pairs, their noise, and the loader of tensors."""
