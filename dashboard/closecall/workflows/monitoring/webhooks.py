"""Posting a message to a Slack-compatible webhook. Its URL is a credential, so no text here repeats it."""

import html
import logging
import re
import threading

import httpx

from closecall.model.errors import ClosecallError, InputError

TIMEOUT_SECONDS = 10

_MENTION = re.compile(r"@(?=\w)")


class DeliveryError(ClosecallError):
    """The webhook did not take the message."""


def checked_url(text: str, name: str) -> str:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not re.search(r"[\s<>|]", text.strip()):
            return text.strip()
    except (httpx.InvalidURL, ValueError):
        pass
    raise InputError(f"The {name} must be a whole URL that starts with https:// or http://.")


def slack_message(text: str, link: str | None = None) -> dict[str, object]:
    """`text` stays text: no mention, link or emphasis in it takes effect."""
    literal = _MENTION.sub("@\N{WORD JOINER}", html.escape(" ".join(text.split()), quote=False))
    ending = f"\n<{link}|Open the traces>" if link else ""
    return {"text": literal + ending, "mrkdwn": False, "parse": "none", "unfurl_links": False}


def post(url: str, message: dict[str, object], idempotency_key: str | None = None) -> None:
    thread = threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    request_log = logging.getLogger("httpx")  # It writes out the URL of every request.
    request_log.addFilter(is_from_another_thread)
    try:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        with httpx.stream("POST", url, json=message, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            if not reply.is_success:
                advice = " Check its URL." if reply.status_code < 500 and reply.status_code != 429 else ""
                raise DeliveryError(f"The webhook answered with status {reply.status_code}.{advice}")
    except httpx.TimeoutException:
        raise DeliveryError(f"The webhook did not answer within {TIMEOUT_SECONDS} seconds.") from None
    except (httpx.HTTPError, UnicodeError):
        raise DeliveryError("The webhook could not be reached. Check its URL and the network.") from None
    finally:
        request_log.removeFilter(is_from_another_thread)
