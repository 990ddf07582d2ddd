"""A chat route that follows a script, for MockEndpoint.

A script has `rules`. The first whose `when` texts are all in the conversation replaces the script's own fields:
  option    the text of the option that the model means; its letter is {letter}, and the next one is {other}
  tokens    the reply, token by token
  logprobs  whether log-probabilities are given when they are asked for
  tail      the unlikely tokens that are listed beside one that is no letter
  failure   a `status` and a `body` to send in place of the reply; with `times`, only that often for one question
"""

import re
from collections import Counter

from tests.support.mock_endpoint import chat_reply


def scripted(script):
    failed = Counter()

    def chat(body):
        text = "\n".join(message["content"] for message in body["messages"])
        rule = script | next((rule for rule in script["rules"] if all(part in text for part in rule["when"])), {})
        if failure := rule.get("failure"):
            failed[text] += 1
            if failed[text] <= failure.get("times", failed[text]):
                return failure["status"], failure["body"]
        options = dict(re.findall(r"^([A-C])\. (.*)$", text, re.MULTILINE)) or {"A": "", "B": ""}
        letters = list(options)
        letter = next((letter for letter in letters if options[letter] == rule.get("option")), "A")
        other = letters[(letters.index(letter) + 1) % len(letters)]
        names = {"{letter}": letter, "{other}": other, "{text}": options[letter], "{other text}": options[other]}
        whole = [re.sub("|".join(names), lambda found: names[found[0]], t) for t in rule.get("tokens", ["{letter}"])]
        tokens = whole[: body.get("max_tokens") or body["max_completion_tokens"]]
        top = None
        if body.get("logprobs") and rule.get("logprobs"):
            rivals = dict.fromkeys(letters, -9) if tokens[0].strip() in letters else rule.get("tail", {})
            top = rivals | {tokens[0]: -0.001}
        return chat_reply("".join(tokens), "stop" if tokens == whole else "length", top)

    return chat
