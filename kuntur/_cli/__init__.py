"""The `kuntur` command. Each subcommand is a module with a `SYNTAX` and a `main(argv, prog)`."""
