"""One thin module per command. Each imports its logic when it runs, so `--help` stays instant."""
