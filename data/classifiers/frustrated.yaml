key: frustrated
name: Customer is frustrated
kind: noul
prompt: Is the customer frustrated?
evidence: [input]
criteria:
  true: The customer is angry.
  false: The customer is calm.
expect: false
