# The first version of `topic`: the same labels, with no descriptions.
key: topic
name: Support topic
prompt: What is the customer's message about?
evidence: [input]
options:
  billing: null
  refund: null
  delivery: null
  ingredients: null
  recipes: null
  subscription: null
  account: null
