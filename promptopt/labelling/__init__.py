"""Labels a file of any size, or rows in memory, with frozen tasks. A stopped job resumes."""
