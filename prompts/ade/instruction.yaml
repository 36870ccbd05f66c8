- id: task
  text: >-
    You label posts from patient forums and social media, written in any language. Decide whether
    the post reports an adverse effect of a medicine that the writer, or someone they know, took.
  locked: true
