# The labels of topic.yaml on the built-in engine, which needs no key.
key: topic_builtin
name: Support topic (built in)
question: topic
engine: local
prompt: What is the customer's message about?
options:
  billing: a charge or payment
  refund: getting money back for a charge
  delivery: shipping or delivery of a box
  ingredients: spoiled, damaged or missing food
  recipes: cooking, recipes or diets
  subscription: pausing, changing or cancelling a plan
  account: login, the app or personal data
