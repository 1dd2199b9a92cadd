"""The parts of ``benchmark.py``. Each has a function ``main(arguments)`` that prints Markdown tables."""
