"""The commands. This file loads first and imports nothing heavy, so that a signal is answered from the start."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys

__all__ = ["launch"]


def launch(name: str) -> None:
    """Run a command. Ctrl-C and SIGTERM end it with a message, and with the status that a shell gives for them."""
    received: list[int] = []
    started = False

    def stop(number: int, _: object) -> None:
        if not started:  # there is nothing to tidy, and a library that is being imported may crash on an exception
            os.write(2, b"\nInterrupted.\n")
            os._exit(128 + number)
        received.append(number)
        raise KeyboardInterrupt

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, stop) for number in heeded}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr has it
    try:
        # The collector would walk all the objects that the libraries make, as they load and again as Python exits.
        gc.disable()
        atexit.register(gc.freeze)
        from phasenet.cli import command

        if (arguments := command.arguments_for(name)) is not None:
            main, started = importlib.import_module(f"phasenet.cli.{name}").main, True
            gc.freeze()
            gc.set_threshold(50_000, 10, 1000)
            gc.enable()
            command.run(name, main, arguments)
    except BaseException as error:  # on its way up, an interrupt may have been turned into anything
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        print("\nInterrupted.", *getattr(error, "__notes__", []), file=sys.stderr)
        sys.exit(128 + [*received, signal.SIGINT][0])
    finally:
        gc.enable()
        for number, handler in handlers.items():
            signal.signal(number, handler)
