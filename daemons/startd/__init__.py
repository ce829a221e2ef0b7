"""The startd offers a machine's slots, and is the only authority over what runs there."""
