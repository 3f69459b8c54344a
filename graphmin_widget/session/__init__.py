"""One run from start to end: finding the failure, carrying out commands, and reporting progress."""
