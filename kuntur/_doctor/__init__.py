"""The checks of `kuntur doctor`. To add one, write a function and list it in checks.py."""
