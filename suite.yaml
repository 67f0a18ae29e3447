name: s
tasks: [{name: echo, command: [cat]}]
cases:
  - name: one
    prompt: My baggage is lost
    classifiers: [{name: desk_learned, corrects: [desk@1], expect: baggage}]
