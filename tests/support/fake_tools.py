"""Strict fakes of Langfuse, Phoenix and LangSmith on loopback. They refuse any route or field that we do not expect.

Each holds `spans` and `scores` in its tool's own shape. `tests/links/test_fakes.py` has the tools' clients read them.
"""

import base64
import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PROJECT = "desk"
PROJECT_ID = str(uuid.UUID(int=7))


class Refusal(Exception):
    pass


def need(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def ago(**length):
    return datetime.now(UTC) - timedelta(**length)


def only(given, names):
    need(not given.keys() - set(names.split()), f"unknown: {sorted(given.keys() - set(names.split()))}")


def between(rows, field, start, end):
    start, end = (
        datetime.fromisoformat(time) for time in (start or "2020-01-01T00:00Z", end or "2100-01-01T00:00Z")
    )
    found = [row for row in rows if start <= datetime.fromisoformat(row[field]) < end]
    return sorted(found, key=lambda row: row[field], reverse=True)


class FakeTool:
    key = "planted-link-key-123"
    page_size = 3
    workspace = None

    def __init__(self):
        self.spans, self.scores, self.requests, self.writes = [], [], [], 0
        self.trouble = lambda path: None  # A status to answer with instead.

    def __enter__(self):
        tool = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url, size = urlsplit(self.path), int(self.headers["Content-Length"] or 0)
                body = json.loads(self.rfile.read(size) or "null")
                query = {
                    name: v if name.endswith("_ids") else v[0] for name, v in parse_qs(url.query).items()
                }
                tool.requests.append((url.path, query or body))
                try:
                    need(not (status := tool.trouble(url.path)), f"trouble for {tool.key}", status)
                    need(self.headers[tool.auth[0]] == tool.auth[1], "bad key", 401)
                    need(self.headers["X-Tenant-Id"] == tool.workspace, "which workspace?", 403)
                    status, reply = tool.route(f"{self.command} {url.path}", query, body)
                except Refusal as refusal:
                    status, reply = refusal.args[0], {"detail": refusal.args[1]}
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After", "0")
                self.send_header("x-phoenix-server-version", "20.24.0")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = do_PATCH = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def page(self, rows, cursor, limit, most):
        need(1 <= int(limit) <= most, f"the limit is {most}")
        start = int(cursor or 0)
        end = start + min(int(limit), self.page_size)
        return rows[start:end], str(end) if end < len(rows) else None

    def trace_id(self, number):
        return f"{number:032x}"

    def add_trace(self, number, time, root=True, call=True):
        """A root, and below it a model's call with a system prompt."""
        asked, said = f"Where is bag {number}?", "In Oslo."
        if root:
            self.spans.append(self.span(number, None, time, {"input": asked}, {"output": said}))
        if call:
            prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": asked}]
            reply = {"role": "assistant", "content": said}
            self.spans.append(
                self.span(number, "call", time + timedelta(seconds=1), {"messages": prompt}, reply)
            )

    def add_score(self, number, name, value, person=None):
        self.scores.append(
            self.score(number, name, value, person, str(uuid.uuid4()), ago(seconds=0).isoformat())
        )


class FakeLangfuse(FakeTool):
    name, key = "langfuse", "pk-lf-public:sk-lf-planted-link-key-123"
    auth = ("Authorization", f"Basic {base64.b64encode(key.encode()).decode()}")
    refuses = ()  # The traces whose scores get a 207.
    largest_page = 1000

    def span(self, number, child, time, sent, received):
        return {
            "id": f"{number}-{child or 'root'}",
            "traceId": self.trace_id(number),
            "projectId": PROJECT,
            "parentObservationId": child and f"{number}-root",
            "type": "GENERATION" if child else "SPAN",
            "startTime": time.isoformat(),
            "environment": "default",
            "input": json.dumps(sent),
            "output": json.dumps(received),
        }

    def score(self, number, name, value, person, identity, time):
        subject = {"kind": "observation", "id": f"{number}-root", "traceId": self.trace_id(number)}
        return self._score(identity, name, value, time, subject) | {
            "source": "ANNOTATION" if person else "EVAL",
            "authorUserId": person,
        }

    def _score(self, identity, name, value, time, subject):
        kind = "CATEGORICAL" if isinstance(value, str) else "NUMERIC"
        times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), time)
        core = {"id": identity, "projectId": PROJECT, "name": name, "value": value, "dataType": kind}
        return core | times | {"environment": "default", "subject": subject}

    def route(self, route, query, body):
        if route == "GET /api/public/v2/observations":
            only(query, "fields fromStartTime toStartTime limit cursor")
            need(int(query.get("limit", 50)) <= self.largest_page, "The response is too large", 422)
            groups = query.get("fields", "core").split(",")
            only(
                dict.fromkeys(groups), "core basic time io metadata model usage prompt metrics trace_context"
            )
            if "cursor" not in query:
                return 200, {"data": [], "meta": {"cursor": "0"}}  # An empty page is not the end.
            rows = between(self.spans, "startTime", query.get("fromStartTime"), query.get("toStartTime"))
            rows, cursor = self.page(rows, query["cursor"], query.get("limit", 50), 1000)
            hidden = () if "io" in groups else ("input", "output")
            return 200, {"data": [without(row, hidden) for row in rows], "meta": {"cursor": cursor}}
        if route == "GET /api/public/v3/scores":
            only(query, "fields fromTimestamp toTimestamp limit cursor")
            groups = {"details": "metadata", "subject": "subject", "annotation": "authorUserId"}
            only(asked := dict.fromkeys(query.get("fields", "").split(",")), " ".join(groups))
            rows = between(self.scores, "timestamp", query.get("fromTimestamp"), query.get("toTimestamp"))
            rows, cursor = self.page(rows, query.get("cursor"), query.get("limit", 50), 100)
            hidden = [field for group, field in groups.items() if group not in asked]
            return 200, {
                "data": [without(row, hidden) for row in rows],
                "meta": {"cursor": cursor, "limit": 100},
            }
        need(route == "POST /api/public/scores", "no such route", 404)
        refused = [one for one in body if one["traceId"] in self.refuses]
        for one in (one for one in body if one not in refused):
            only(one, "id traceId name value dataType timestamp metadata comment environment")
            need(isinstance(one["value"], str) == (one["dataType"] == "CATEGORICAL"), "value and type differ")
            subject = {"kind": "trace", "id": one["traceId"]}
            new = self._score(one["id"], one["name"], one["value"], one["timestamp"], subject)
            same = (new["id"], new["name"], new["timestamp"][:10])
            self.scores = [
                old for old in self.scores if (old["id"], old["name"], old["timestamp"][:10]) != same
            ]
            self.scores.append(
                new
                | {
                    "source": "API",
                    "metadata": one.get("metadata"),
                    "environment": one.get("environment", "default"),
                }
            )
            self.writes += 1
        if refused:
            errors = [{"message": "Not valid"}] * len(refused)
            return 207, {"accepted": len(body) - len(refused), "rejected": len(refused), "errors": errors}
        return 202, {"message": "Accepted"}

    def said(self):
        return sorted((one["name"], one["value"]) for one in self.scores)


class FakePhoenix(FakeTool):
    name, auth = "phoenix", ("Authorization", f"Bearer {FakeTool.key}")

    def span(self, number, child, time, sent, received):
        return {
            "name": child or "agent",
            "context": {"trace_id": self.trace_id(number), "span_id": f"{2 * number + bool(child):016x}"},
            "parent_id": child and f"{2 * number:016x}",
            "span_kind": "LLM" if child else "AGENT",
            "start_time": time.isoformat(),
            "end_time": time.isoformat(),
            "status_code": "OK",
            "attributes": {"input.value": json.dumps(sent), "output.value": json.dumps(received)},
        }

    def score(self, number, name, value, person, identity, time):
        result = {"label" if isinstance(value, str) else "score": value}
        own = {
            "span_id": f"{2 * number:016x}",
            "name": name,
            "result": result,
            "identifier": "",
            "metadata": {},
        }
        return self._stored(own | {"annotator_kind": "HUMAN" if person else "LLM"}, identity, time, person)

    def _stored(self, annotation, identity, time, person=None):
        return annotation | {
            "id": identity,
            "created_at": time,
            "updated_at": time,
            "source": "API",
            "user_id": person,
        }

    def route(self, route, query, body):
        if route == f"GET /v1/projects/{PROJECT}/spans":
            only(query, "start_time end_time limit cursor")
            rows = between(self.spans, "start_time", query.get("start_time"), query.get("end_time"))
            rows, cursor = self.page(rows, query.get("cursor"), query.get("limit", 100), 1000)
            return 200, {"data": rows, "next_cursor": cursor}
        for target in ("span", "trace"):
            if route == f"GET /v1/projects/{PROJECT}/{target}_annotations":
                only(query, f"{target}_ids limit cursor exclude_annotation_names")
                need(0 < len(ids := query.get(f"{target}_ids", [])) <= 1000, "give 1 to 1000 ids", 422)
                rows = [one for one in self.scores if one.get(f"{target}_id") in ids]
                rows, cursor = self.page(rows, query.get("cursor"), query.get("limit", 10), 10_000)
                return 200, {"data": rows, "next_cursor": cursor}
        need(route == "POST /v1/trace_annotations", "not found", 404)
        need(query == {"sync": "true"}, "a fault would go unseen without sync")
        missing = {one["trace_id"] for one in body["data"]} - {
            span["context"]["trace_id"] for span in self.spans
        }
        need(not missing, f"Traces with IDs {', '.join(missing)} do not exist.", 404)
        for one in body["data"]:
            only(one, "trace_id name identifier annotator_kind result metadata")
            only(one["result"], "label score explanation")
            identity = f"{one['name']}:{one['trace_id']}:{one.get('identifier')}"
            self.scores = [old for old in self.scores if old["id"] != identity]
            self.scores.append(self._stored(one, identity, ago(seconds=0).isoformat()))
            self.writes += 1
        return 200, {"data": [{"id": one["id"]} for one in self.scores[-len(body["data"]) :]]}

    def said(self):
        return sorted(
            (one["name"], one["result"].get("label", one["result"].get("score"))) for one in self.scores
        )


class FakeLangSmith(FakeTool):
    name, auth = "langsmith", ("X-API-Key", FakeTool.key)

    def trace_id(self, number):
        return str(uuid.UUID(int=number))

    def span(self, number, child, time, sent, received):
        return {
            "id": self.trace_id(number + 10**6 * bool(child)),
            "trace_id": self.trace_id(number),
            "parent_run_ids": [self.trace_id(number)] if child else [],
            "run_type": "LLM" if child else "CHAIN",
            "start_time": time.isoformat(),
            "end_time": time.isoformat(),
            "inputs": sent,
            "outputs": received,
        }

    def score(self, number, name, value, person, identity, time):
        return {
            "id": identity,
            **dict.fromkeys(("run_id", "trace_id"), self.trace_id(number)),
            **dict.fromkeys(("created_at", "modified_at"), time),
            "session_id": PROJECT_ID,
            "key": name,
            "value" if isinstance(value, str) else "score": value,
            "feedback_source": {"type": "app" if person else "auto_eval", "user_name": person},
        }

    def route(self, route, query, body):
        if route == "GET /info":
            return 200, {"version": "0.18.0"}
        if route == "GET /sessions":
            only(query, "name limit include_stats")
            project = {
                "id": PROJECT_ID,
                "name": PROJECT,
                "tenant_id": PROJECT_ID,
                "reference_dataset_id": None,
            }
            return 200, [project] * (query["name"] == PROJECT)
        if route == "POST /api/v2/runs/query":
            only(body, "project_ids selects page_size min_start_time max_start_time cursor")
            need(body.get("project_ids") == [PROJECT_ID], "project_ids is required")
            start, end = body.get("min_start_time", ago(days=1).isoformat()), body.get("max_start_time")
            last = datetime.fromisoformat(end) if end else ago(days=0)
            need(last - datetime.fromisoformat(start) <= timedelta(days=401), "at most 401 days")
            rows = between(self.spans, "start_time", start, end)
            rows, cursor = self.page(rows, body.get("cursor"), body.get("page_size", 100), 1000)
            items = [
                {k: v for k, v in row.items() if k.upper() in body.get("selects", ["ID"])} for row in rows
            ]
            return 200, {"items": items, "next_cursor": cursor}
        if route == "GET /feedback":
            only(query, "session limit offset min_created_at max_created_at include_user_names")
            need(query.get("session") == PROJECT_ID and int(query["limit"]) <= 100, "bad session or limit")
            rows = between(
                self.scores, "created_at", query.get("min_created_at"), query.get("max_created_at")
            )
            return 200, rows[int(query["offset"]) :][: int(query["limit"])]
        self.writes += 1
        if route.startswith("PATCH /feedback/"):
            only(body, "score value comment")
            next(one for one in self.scores if one["id"] == route.rpartition("/")[2]).update(body)
            return 200, {}
        need(route == "POST /feedback", "not found", 404)
        need(body.get("session_id") == PROJECT_ID, "session_id is required")
        need(body.get("extend_trace_retention") is False, "this would cost the user money")
        need(all(one["id"] != body["id"] for one in self.scores), "it exists", 409)
        self.scores.append(dict.fromkeys(("created_at", "modified_at"), ago(seconds=0).isoformat()) | body)
        return 200, self.scores[-1]

    def said(self):
        return sorted((one["key"], one.get("value") or one.get("score")) for one in self.scores)


def without(row, names):
    return {name: value for name, value in row.items() if name not in names}


FAKES = [FakeLangfuse, FakePhoenix, FakeLangSmith]
