"""What a task is: its task file, data, recipes, snapshots, pipeline and frozen files."""
