key: resolution
name: How far the reply resolves it
kind: score
prompt: How far does the agent's reply resolve the request?
evidence: [output]
levels:
  - The request is refused.
  - The request is still pending.
  - The request is fulfilled.
