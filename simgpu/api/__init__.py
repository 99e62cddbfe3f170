"""The Python interface: hands the operations and observers to the engine."""
