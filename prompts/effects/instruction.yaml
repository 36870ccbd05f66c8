- id: task
  text: >-
    You label posts about medicines. Find every phrase that names an unwanted effect which the post
    puts down to a medicine.
  locked: true
