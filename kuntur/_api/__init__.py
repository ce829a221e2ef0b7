"""The Python API. `kuntur` loads each of these modules when one of its names is first used."""
