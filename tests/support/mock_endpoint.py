"""An OpenAI-compatible server on loopback, shaped like vLLM's replies unless a test changes it."""

import json
import threading
import time

from tests.support.loopback import Loopback, QuietHandler

TRIALS = ("Which is colder?", "Is 17 * 23", "Say that the sky")


def error(message, code=None):
    return {"error": {"message": message, "code": code}}


def chat_reply(content, finish_reason="stop", top=None, **message):
    first = top and {"content": [{"top_logprobs": [{"token": t, "logprob": p} for t, p in top.items()]}]}
    return {
        "choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason, "logprobs": first}]
    }


def echoing(folder, *, takes_ids=True):
    """`/completions`, backed by a real model."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, lock = transformers.AutoTokenizer.from_pretrained(folder), threading.Lock()

    def complete(body):
        if not takes_ids and not isinstance(body["prompt"], str):
            return 400, error("prompt must be a string")
        with lock, torch.no_grad():
            row = tokenizer(body["prompt"]).input_ids if isinstance(body["prompt"], str) else body["prompt"]
            log_probs = model(torch.tensor([row])).logits[0].log_softmax(-1)
            whole = [*row, int(log_probs[-1].argmax())]
            tokens = [tokenizer.decode([token]) for token in whole]
        found = {"tokens": tokens, "token_logprobs": [None, *log_probs[range(len(row)), whole[1:]].tolist()]}
        choice = {"text": "".join(tokens), "logprobs": found} if body.get("echo") else {"text": tokens[-1]}
        return {"choices": [choice], "usage": {"prompt_tokens": len(row), "completion_tokens": 1}}

    return complete


def ignoring_echo(body):
    """As llama-server does: the generated token alone, in the chat shape."""
    choice = {"text": " a", "logprobs": {"content": [{"token": " a", "logprob": -1.0}]}}
    return {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 1}}


class MockEndpoint(Loopback):
    def __init__(self):
        # Each gives a reply, or (status, reply), or (status, reply, headers), or "cut".
        self.chat = lambda body: chat_reply("A")
        self.complete = ignoring_echo
        self.models = [{"id": "served"}]
        self.listing_status = 200
        self.requests = []  # (body, headers, time) of each POST
        super().__init__(_Handler)
        self.url += "/v1"

    @property
    def bodies(self):
        return [json.dumps(body, sort_keys=True) for body, _, _ in self.requests]

    @property
    def questions(self):
        """The bodies of the chat requests that are none of FairWhy's own trials."""
        chats = (body for body, _, _ in self.requests if "messages" in body)
        return [body for body in chats if not body["messages"][-1]["content"].startswith(TRIALS)]


class _Handler(QuietHandler):
    def do_GET(self):
        self.send(self.mock.listing_status, {"data": [model | {"created": time.time()} for model in self.mock.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.mock.requests.append((body, self.headers, time.monotonic()))
        routes = {"/v1/chat/completions": self.mock.chat, "/v1/completions": self.mock.complete}
        answer = routes.get(self.path, lambda body: (404, error("Not found")))(body)
        if answer == "cut":
            return self.send(200, chat_reply("B"), cut=True)
        self.send(*(answer if isinstance(answer, tuple) else (200, answer)))

    def send(self, status, reply, headers=None, cut=False):
        content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Length": len(content),
            "Content-Type": "application/json",
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[:9] if cut else content)
