"""The recorder checks each compiled graph as a program runs, and appends what it sees."""
