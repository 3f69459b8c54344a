"""Where jobs run: in this process, in forks of a warm server, or in long-lived processes."""
