"""`python -m mtkit`, the form that torchrun starts."""

from mtkit.cli.app import main

if __name__ == "__main__":
    main()
