"""The `minrisk` process, and `python -m minrisk`."""

import gc


def run() -> None:
    # Most objects are the libraries' own and never become garbage. Searching them is slow.
    gc.set_threshold(1_000_000)
    from minrisk.app.cli import main

    try:
        main()
    finally:
        gc.freeze()  # Or they would be searched once more on the way out.


if __name__ == "__main__":
    run()
