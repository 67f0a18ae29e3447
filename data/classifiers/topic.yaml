# `billing` and `refund` overlap on purpose: a wrong charge is usually both.
key: topic
name: Support topic
prompt: What is the customer's message about?
evidence: [input]
options:
  billing: a charge or payment
  refund: getting money back for a charge
  delivery: shipping or delivery of a box
  ingredients: spoiled, damaged or missing food
  recipes: cooking, recipes or diets
  subscription: pausing, changing or cancelling a plan
  account: login, the app or personal data
