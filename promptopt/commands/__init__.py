"""What each command does, in one file for each."""
