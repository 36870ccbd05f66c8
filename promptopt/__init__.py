"""Turn labelled texts into a prompt that labels as the annotators did."""
