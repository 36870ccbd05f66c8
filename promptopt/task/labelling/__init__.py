"""Labels a file of any size with a frozen prompt, and resumes when run again."""

from promptopt.task.labelling.label import label_file
from promptopt.task.labelling.options import LabelOptions, Progress

__all__ = ["LabelOptions", "Progress", "label_file"]
