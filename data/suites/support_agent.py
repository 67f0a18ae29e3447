"""A keyword bot that stands in for your agent in the example suite."""

REPLIES = {
    "suitcase": "I am sorry about your luggage. I have reported the bag as missing.",
    "window": "I have moved you to a window seat.",
    "money": "I have issued a refund to your card.",
    "vegan": "A vegan meal will be served to you on board.",
}


def answer(prompt: str) -> str:
    matches = (reply for keyword, reply in REPLIES.items() if keyword in prompt.lower())
    return next(matches, "Could you tell me more?")
