# Runs on the built-in engine, with no key:  closecall check data/suites/support.yaml
# That engine tells topics apart, so this suite checks that each reply is about the right thing.
name: support

classifiers:
  - name: topic
    engine: local
    prompt: What is this exchange about?
    options:
      baggage: Lost, late or damaged bags and suitcases
      seating: Choosing or changing a seat
      refund: Getting money back
      meals: Food and dietary needs on board
    minConfidence: 0.8

tasks:
  - name: recorded # Uses each case's `answer`.
  - name: agent
    call: support_agent.py:answer

cases:
  - name: lost suitcase
    prompt: My suitcase never arrived in {{city}}.
    variables: {city: Oslo}
    answer: I have opened a search for your bag, and we will deliver it to your hotel.
    classifiers:
      - {name: topic, expect: baggage}

  - name: window seat
    prompt: Could I sit by the window instead of the aisle?
    answer: Certainly. You now have seat 14A, by the window.
    classifiers:
      - {name: topic, expect: seating}

  - name: charged twice
    prompt: You charged my card twice and I want the money back.
    answer: I have refunded the second payment. It will reach your card within five days.
    classifiers:
      - {name: topic, expect: refund}

  - name: vegan dinner
    prompt: Can I have a vegan dinner?
    answer: Yes, I have ordered a vegan meal for you.
    classifiers:
      - {name: topic, expect: meals}
