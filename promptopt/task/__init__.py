"""Task files, snapshots, evaluation, frozen files and batch labelling."""
