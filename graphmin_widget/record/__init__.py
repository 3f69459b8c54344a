"""What a program's processes did, as they append it to the run folder and as it is read back."""
