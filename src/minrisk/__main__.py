"""`python -m minrisk`."""

from minrisk.app.cli import main

if __name__ == "__main__":
    main()
